// The recurrence of an LSTM layer, fused. The products with the layer's input are a Linear before it.
#pragma once

#include "runtime/op.h"

namespace stapes {

// Along each segment, from zero states, with PyTorch's order of gates:
//   [i f g o] = x[t] + h w^T;  c = sigmoid(f) c + sigmoid(i) tanh(g);  h = sigmoid(o) tanh(c)
// With two directions, the second half of the columns of x and h, and of the rows of w, runs from the segment's end.
// Inputs: x [rows, directions * 4 * width], w [directions * 4 * width, width] in f32, f16 or bf16.
// Outputs: h [rows, directions * width]; then, for the gradient, the gates after their activations, in x's shape, and
// c, in h's.
struct Lstm final : Op {
  STAPES_OP("lstm");
  explicit Lstm(int32_t count) : directions(count) {}
  void differentiate(Backward& backward) const override;

  int32_t directions;
};

// Inputs: dh, Lstm's gates and c, w -> dx. The gradient of w is dx^T times the h of the step before: a
// LinearWeightGrad.
struct LstmGrad final : Op {
  STAPES_OP("lstm_grad");
  explicit LstmGrad(int32_t count) : directions(count) {}

  int32_t directions;
};

Value lstm(Graph& g, Value x, Value weight, int32_t directions);

}  // namespace stapes
