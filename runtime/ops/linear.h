// The linear layer and the two products of its gradient.
#pragma once

#include "runtime/op.h"

namespace stapes {

// y = x w^T, then the fused steps. x [rows, k], w [n, k] of any weight type -> y [rows, n].
struct Linear final : ProductOp<Linear> {
  STAPES_OP("linear");
  explicit Linear(Fused steps) : ProductOp(steps) {}
  void differentiate(Backward& backward) const override;
  bool is_row_wise() const override { return true; }
};

// dx = dy w, then the fused steps. dy [rows, n], w [n, k] of any weight type -> dx [rows, k].
struct LinearInputGrad final : ProductOp<LinearInputGrad> {
  STAPES_OP("linear_input_grad");
  LinearInputGrad() : ProductOp({}) {}
  OpPtr with_activation(Activation /*activation*/) const override { return nullptr; }
};

// dw = dy^T x. dy [rows, n], x [rows, k] -> dw f32 [n, k].
struct LinearWeightGrad final : Op {
  STAPES_OP("linear_weight_grad");
};

// The gradient of a bias. x [rows, cols] -> [1, cols].
struct ColumnSum final : Op {
  STAPES_OP("column_sum");
};

Value linear(Graph& g, Value x, Value weight, Value bias = {});

}  // namespace stapes
