#include "tasks/decoding/decode_graphs.h"

#include "models/adapters/cross_attention.h"
#include "runtime/ops/attention.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/indexing.h"
#include "runtime/ops/logits.h"
#include "runtime/ops/optimizer.h"

namespace stapes {
namespace {

std::vector<Value> cache_inputs(Graph& g, const TransformerConfig& decoder) {
  std::vector<Value> layers;
  layers.reserve(decoder.layers);
  for (int layer = 0; layer < decoder.layers; ++layer) {
    layers.push_back(g.input(cache_input(layer), {Axis::input("cache"), 2 * decoder.attention.key_width()}));
  }
  return layers;
}

Value prefixes_input(Graph& g, const TransformerConfig& decoder) {
  return g.input("prefixes", {Axis::input("prefixes"), decoder.width});
}

Value integers(Graph& g, const std::string& name, const std::string& axis, int64_t cols = 1) {
  return g.input(name, {Axis::input(axis), cols, DType::i32});
}

}  // namespace

std::string cache_input(int layer) { return "cache." + std::to_string(layer); }

Graph listen_graph(const TextDecoder& decoder, const Adapter& adapter) {
  Graph g;
  const std::vector<Value> cache = cache_inputs(g, decoder.transformer);
  const Value prefixes = prefixes_input(g, decoder.transformer);
  const Heard heard = adapter.listen(g);
  const Value new_slots =
      g.input("new_slots", {g.type(heard.prefix ? heard.prefix : heard.frames).rows, 1, DType::i32});
  if (const CrossAttentionAdapter* cross = adapter.as_cross_attention()) {
    for (int layer = 0; layer < decoder.transformer.layers; ++layer) {
      scatter_rows(g, cache[layer], cross->keys_and_values(g, layer, heard.frames), new_slots);
    }
  } else {
    scatter_rows(g, prefixes, heard.prefix, new_slots);
    g.output("sum_squares", g.emit(SumSquares(), {heard.prefix}));
  }
  return g;
}

Graph step_graph(const TextDecoder& decoder, const Adapter* adapter) {
  Graph g;
  std::vector<Value> cache = cache_inputs(g, decoder.transformer);
  const Value prefixes = prefixes_input(g, decoder.transformer);
  const Value tokens = integers(g, "tokens", "rows");
  const Value prefix_slots = integers(g, "prefix_slots", "rows");
  const Value positions = integers(g, "positions", "rows");
  const Value new_slots = integers(g, "new_slots", "rows");
  const Value slots = integers(g, "slots", "slots");
  const Value text_spans = integers(g, "text_spans", "rows", 2);
  const Value frame_spans = integers(g, "frame_spans", "rows", 2);

  BlockHooks hooks;
  hooks.self_attention = [&](int layer, Value qkv) {
    const AttentionShape& shape = decoder.transformer.attention;
    cache[layer] = scatter_rows(g, cache[layer], qkv, new_slots, shape.query_width());
    return cached_attention(g, qkv, cache[layer], slots, text_spans, shape);
  };
  Value embeddings = decoder.embed(g, tokens);
  if (const CrossAttentionAdapter* cross = adapter ? adapter->as_cross_attention() : nullptr) {
    hooks.extra_branch = [&, cross](int layer, Value x) {
      return cross->branch(g, layer, x, [&](Value q) {
        return cached_attention(g, q, cache[layer], slots, frame_spans, cross->attention());
      });
    };
  } else if (adapter) {
    embeddings = add(g, embeddings, gather_rows(g, prefixes, prefix_slots));
  }
  const Value hidden = decoder.hidden(g, embeddings, positions, hooks);
  const Value logits = decoder.logits(g, gather_rows(g, hidden, integers(g, "last_rows", "beams")));
  const TopTokenValues top = top_tokens(g, logits, Axis::input("candidates"));
  g.output("ids", top.ids);
  g.output("logits", top.logits);
  g.output("log_sum_exp", top.log_sum_exp);
  return g;
}

}  // namespace stapes
