#include "tasks/decoding/decode_graphs.h"

#include "runtime/ops/attention.h"
#include "runtime/ops/indexing.h"
#include "runtime/ops/logits.h"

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

Value integers(Graph& g, const std::string& name, const std::string& axis, int64_t cols = 1) {
  return g.input(name, {Axis::input(axis), cols, DType::i32});
}

}  // namespace

std::string cache_input(int layer) { return "cache." + std::to_string(layer); }

Graph memory_graph(const TextDecoder& decoder, const CrossAttentionAdapter& adapter) {
  Graph g;
  const std::vector<Value> cache = cache_inputs(g, decoder.transformer);
  const Value new_slots = integers(g, "new_slots", "frames");
  const Value memory = adapter.memory(g, g.input("features", {Axis::input("frames"), adapter.shape().encoder_width}));
  for (int layer = 0; layer < decoder.transformer.layers; ++layer) {
    scatter_rows(g, cache[layer], adapter.keys_and_values(g, layer, memory), new_slots);
  }
  return g;
}

Graph step_graph(const TextDecoder& decoder, const CrossAttentionAdapter* adapter) {
  Graph g;
  std::vector<Value> cache = cache_inputs(g, decoder.transformer);
  const Value tokens = integers(g, "tokens", "rows");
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
  if (adapter) {
    hooks.extra_branch = [&](int layer, Value x) {
      return adapter->branch(g, layer, x, [&](Value q) {
        return cached_attention(g, q, cache[layer], slots, frame_spans, adapter->attention());
      });
    };
  }
  const Value hidden = decoder.hidden(g, decoder.embed(g, tokens), positions, hooks);
  const Value logits = decoder.logits(g, gather_rows(g, hidden, integers(g, "last_rows", "beams")));
  const TopTokenValues top = top_tokens(g, logits, Axis::input("candidates"));
  g.output("ids", top.ids);
  g.output("logits", top.logits);
  g.output("log_sum_exp", top.log_sum_exp);
  return g;
}

}  // namespace stapes
