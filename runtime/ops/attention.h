// Softmax attention within segments, and over a cache.
#pragma once

#include "runtime/op.h"

namespace stapes {

// The queries of segment s attend to the keys of segment s, of which there is at least one.
// Inputs: one matrix with the columns [q | k | v], or two, [q] and [k | v], on different axes. Only the first is
// causal. Outputs: the mixed values [query rows, heads * head_dim], and the log-sum-exp of the scaled scores [query
// rows, heads].
struct Attention final : Op {
  STAPES_OP("attention");
  explicit Attention(AttentionShape heads) : shape(heads) {}
  void differentiate(Backward& backward) const override;

  AttentionShape shape;
};

// Inputs: d_mixed, Attention's two outputs, then its one or two inputs. Outputs: the gradients of those one or two.
struct AttentionGrad final : Op {
  STAPES_OP("attention_grad");
  explicit AttentionGrad(AttentionShape heads) : shape(heads) {}

  AttentionShape shape;
};

// Attention over [q | k | v], not causal, with WavLM's PositionBias added to the scaled scores. It appears only in
// frozen encoders, and has no gradient.
// Inputs: [q | k | v], gates [rows, heads], table f32 [heads, 2 * reach + 1]. Outputs: as Attention's.
struct BiasedAttention final : Op {
  STAPES_OP("biased_attention");
  explicit BiasedAttention(AttentionShape heads) : shape(heads) {}
  static PositionBias bias(const Call& call) {
    return {call.in[1].f32(), call.in[2].f32(), static_cast<int32_t>(call.in[2].cols / 2)};
  }

  AttentionShape shape;
};

// The gates of that bias. Each head's columns of x go through a linear layer to 8 values; a is the sigmoid of the sum
// of the first four, and b that of the last four; the gate is a * (b * constant[head] - 1) + 2. It has no gradient.
// Inputs: x [rows, heads * head_dim], and in f32 weight [8, head_dim], bias [1, 8], constant [1, heads].
// Output: [rows, heads].
struct PositionGates final : Op {
  STAPES_OP("position_gates");
  explicit PositionGates(int32_t head_count) : heads(head_count) {}

  int32_t heads;
};

// Query row r attends to the cache rows slots[spans[r, 0] + i], for i < spans[r, 1], which is at least 1.
// Rows may share slots or whole spans, as beams do. It serves decoding only, and has no gradient.
// Inputs: q (the first columns of [rows, >= heads * head_dim]), cache [capacity, k | v] in f32 or f16,
// slots i32 [any, 1], spans i32 [rows, 2]. Output: [rows, heads * head_dim].
struct CachedAttention final : Op {
  STAPES_OP("cached_attention");
  explicit CachedAttention(AttentionShape heads) : shape(heads) {}

  AttentionShape shape;
};

// Finds q, k and v in Attention's one or two inputs, or in their gradients.
inline Qkv split_qkv(const AttentionShape& shape, std::span<const Tensor> packed) {
  float* keys = packed.back().f32() + (packed.size() == 1 ? shape.query_width() : 0);
  return {packed.front().f32(), keys, keys + shape.key_width(), packed.front().cols, packed.back().cols};
}

Value self_attention(Graph& g, Value qkv, AttentionShape shape);
Value cross_attention(Graph& g, Value q, Value kv, AttentionShape shape);
Value biased_self_attention(Graph& g, Value qkv, Value gates, Value table, AttentionShape shape);
Value position_gates(Graph& g, Value x, Value weight, Value bias, Value constant, int32_t heads);
Value cached_attention(Graph& g, Value q, Value cache, Value slots, Value spans, AttentionShape shape);

}  // namespace stapes
