// Normalization across a row, or down each column of a segment. Variances are biased and taken about the mean.
#pragma once

#include "runtime/op.h"

namespace stapes {

// y = activation((x - mean) / sqrt(variance + epsilon) * weight + bias), for each row. Inputs: x, weight, bias.
struct LayerNorm final : Op {
  STAPES_OP("layer_norm");
  explicit LayerNorm(float eps, Activation then = Activation::none) : epsilon(eps), activation(then) {}
  void differentiate(Backward& backward) const override;
  bool is_row_wise() const override { return true; }
  OpPtr with_activation(Activation then) const override;

  float epsilon;
  Activation activation;
};

// Inputs: dy, x, weight, and a residual to add to the result if there is one -> dx.
struct LayerNormInputGrad final : Op {
  STAPES_OP("layer_norm_input_grad");
  explicit LayerNormInputGrad(float eps, bool adds = false) : epsilon(eps), residual(adds) {}
  OpPtr with_residual() const override;

  float epsilon;
  bool residual;
};

// The column sums of dy times the normalized x. Inputs: dy, x -> [1, cols].
struct LayerNormWeightGrad final : Op {
  STAPES_OP("layer_norm_weight_grad");
  explicit LayerNormWeightGrad(float eps) : epsilon(eps) {}

  float epsilon;
};

// y = x / sqrt(mean(x^2) + epsilon) * weight, for each row. Inputs: x, weight. Only x has a gradient.
struct RmsNorm final : Op {
  STAPES_OP("rms_norm");
  explicit RmsNorm(float eps) : epsilon(eps) {}
  void differentiate(Backward& backward) const override;

  float epsilon;
};

// Inputs: dy, x, weight, and a residual to add to the result if there is one -> dx.
struct RmsNormInputGrad final : Op {
  STAPES_OP("rms_norm_input_grad");
  explicit RmsNormInputGrad(float eps, bool adds = false) : epsilon(eps), residual(adds) {}
  OpPtr with_residual() const override;

  float epsilon;
  bool residual;
};

// As LayerNorm, with the statistics of each column over its segment's rows: a group norm with one channel in a group.
// It appears only in frozen encoders, and has no gradient.
struct SegmentNorm final : Op {
  STAPES_OP("segment_norm");
  explicit SegmentNorm(float eps, Activation then = Activation::none) : epsilon(eps), activation(then) {}
  OpPtr with_activation(Activation then) const override;

  float epsilon;
  Activation activation;
};

Value layer_norm(Graph& g, Value x, Value weight, Value bias, float epsilon);
Value rms_norm(Graph& g, Value x, Value weight, float epsilon);
Value segment_norm(Graph& g, Value x, Value weight, Value bias, float epsilon);

}  // namespace stapes
