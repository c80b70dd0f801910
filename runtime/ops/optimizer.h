// The weight update. Trained weights lie in one flat f32 matrix, so each op runs once for a step.
#pragma once

#include "runtime/op.h"

namespace stapes {

// In place: total += x. Inputs: total, x.
struct Accumulate final : Op {
  STAPES_OP("accumulate");
  size_t updated_inputs() const override { return 1; }
};

// The sum of every element's square, in an order that the shape alone decides. x -> [1, 1].
struct SumSquares final : Op {
  STAPES_OP("sum_squares");
};

// One AdamW step in place, on the gradient g clipped by its norm:
//   m = beta1 m + (1 - beta1) g;  v = beta2 v + (1 - beta2) g^2
//   w = w (1 - rate * weight_decay) - rate * (m / c1) / (sqrt(v / c2) + epsilon)
// Inputs: w, m, v, g, g's sum of squares [1, 1], and [rate, c1, c2] as [1, 3], where c = 1 - beta^step.
// If the sum of squares is not finite, nothing changes.
struct AdamW final : Op {
  STAPES_OP("adamw");
  explicit AdamW(AdamWSettings values) : settings(values) {}
  size_t updated_inputs() const override { return 3; }

  AdamWSettings settings;
};

}  // namespace stapes
