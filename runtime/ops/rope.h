// Rotary position embedding.
#pragma once

#include "runtime/op.h"

namespace stapes {

// In each head of q and k, turns the pair (element i, element i + head_dim / 2) by positions[row] * frequencies[i]:
// (a, b) -> (a cos - b sin, b cos + a sin). v is copied. The angle is rounded to f32, as transformers rounds it, and
// its sine and cosine are then exact to f32. The gradient turns by the opposite angle, which is what `inverse` does.
// Inputs: [rows, q | k | v], positions i32 [rows, 1], frequencies f32 [1, head_dim / 2].
struct Rope final : Op {
  STAPES_OP("rope");
  explicit Rope(AttentionShape heads, bool turns_back = false) : shape(heads), inverse(turns_back) {}
  void differentiate(Backward& backward) const override;

  AttentionShape shape;
  bool inverse;
};

Value rope(Graph& g, Value qkv, Value positions, Value frequencies, AttentionShape shape);

}  // namespace stapes
