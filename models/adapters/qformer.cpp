#include "models/adapters/qformer.h"

#include "models/adapters/cross_attention.h"
#include "runtime/ops/attention.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/lstm.h"
#include "runtime/ops/sequence.h"

namespace stapes {
namespace {

constexpr int kHeads = 8;
constexpr int kDirections = 2;
constexpr float kNormEpsilon = 1e-5F;

AttentionShape heads_of(int width) { return {kHeads, kHeads, width / kHeads}; }

}  // namespace

Heard QFormerAdapter::connect(const Module& adapter, Value frames, const Drop& dropout) const {
  Heard heard{.frames = shape_.lstm_layers > 0 ? aggregate(adapter["aggregation"], frames, dropout) : frames};
  // After a norm, a sum over time and the mean are the same vector.
  heard.vector = adapter["vector.norm"].layer_norm(segment_mean(adapter.graph(), heard.frames), kNormEpsilon);
  heard.prefix = map_to_prefix(adapter, heard, dropout);
  return heard;
}

// BLSTM layers, then self-attention, each as a pre-norm residual branch.
Value QFormerAdapter::aggregate(const Module& module, Value frames, const Drop& dropout) const {
  Graph& g = module.graph();
  const int gates = kDirections * 4 * shape_.lstm_width;
  for (int index = 0; index < shape_.lstm_layers; ++index) {
    const Module layer = module["lstm"][index];
    const Value in = layer["input"].linear(layer["norm"].layer_norm(frames, kNormEpsilon), gates);
    const Value recurrent = layer["recurrent"].weight(gates, shape_.lstm_width, DType::f16);
    frames = add(g, frames, dropout(lstm(g, in, recurrent, kDirections)));
  }
  const Module attention = module["attention"];
  const Value qkv =
      attention["qkv"].linear(attention["norm"].layer_norm(frames, kNormEpsilon), int64_t{3} * frame_width_);
  const Value mixed = self_attention(g, qkv, heads_of(frame_width_));
  return add(g, frames, dropout(attention["output"].linear(mixed, frame_width_)));
}

// The blocks see the vector's tokens, then learned constants. What they leave at the constants is the prefix.
Value QFormerAdapter::map_to_prefix(const Module& adapter, const Heard& heard, const Drop& dropout) const {
  Graph& g = adapter.graph();
  const int width = shape_.qformer_width;
  const TransformerConfig config{.layers = shape_.qformer_layers,
                                 .width = width,
                                 .feed_forward_width = 2 * width,
                                 .attention = heads_of(width),
                                 .activation = Activation::relu};
  const Axis clips = g.type(heard.vector).rows;
  const Axis tokens = clips.each(shape_.vector_tokens + shape_.prefix);
  const int64_t before_constants = int64_t{shape_.vector_tokens} * width;

  const Value expanded = adapter["expansion"].linear(heard.vector, before_constants);
  const Value constants = adapter["constants"].weight(1, int64_t{shape_.prefix} * width, DType::f32);
  Value x = add(g, reshape(g, expanded, tokens, width),
                reshape(g, repeat_rows(g, constants, clips), tokens, width, -before_constants));

  const Module qformer = adapter["qformer"];
  BlockHooks hooks{.dropout = dropout};
  if (shape_.attend_frames) {
    hooks.extra_branch = [&](int layer, Value in) {
      const Value memory = cross_keys_and_values(qformer, layer, heard.frames, config.attention);
      return cross_branch(qformer, layer, in, config,
                          [&](Value q) { return cross_attention(g, q, memory, config.attention); });
    };
  }
  for (int layer = 0; layer < config.layers; ++layer) x = transformer_block(qformer, config, layer, x, hooks);
  return adapter["prefix"].linear(reshape(g, x, clips.each(shape_.prefix), width, before_constants), decoder_.width);
}

}  // namespace stapes
