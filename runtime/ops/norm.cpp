#include "runtime/ops/norm.h"

#include <cassert>
#include <cmath>

#include "runtime/graph.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/linear.h"

namespace stapes {
namespace {

enum class Center : uint8_t { mean, zero };

struct Moments {
  double mean = 0;
  double inverse_deviation = 0;

  double normalize(double x) const { return (x - mean) * inverse_deviation; }
};

Moments moments_of(const float* x, int64_t count, int64_t stride, float epsilon, Center center = Center::mean) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += x[i * stride];
  const double mean = center == Center::zero ? 0 : sum / static_cast<double>(count);
  double squares = 0;
  for (int64_t i = 0; i < count; ++i) squares += std::pow(x[i * stride] - mean, 2);
  return {mean, 1 / std::sqrt(squares / static_cast<double>(count) + epsilon)};
}

Moments row_moments(const Matrix& x, int64_t row, float epsilon, Center center = Center::mean) {
  return moments_of(x.f32() + row * x.cols, x.cols, 1, epsilon, center);
}

void store_normalized(const Call& call, int64_t row, int64_t col, const Moments& moments, Activation activation) {
  const double y = moments.normalize(element(call.in[0], row, col)) * call.in[1].f32()[col] + call.in[2].f32()[col];
  set_element(call.out[0], row, col, static_cast<float>(activate_reference(activation, y)));
}

// With n the normalized x and g = dy * weight: dx = (g - mean(g) - n * mean(g * n)) / deviation.
// Moments about zero have no mean(g) term.
void input_gradient(const Call& call, float epsilon, Center center, bool residual) {
  const Tensor& x = call.in[1];
  for (int64_t r = 0; r < x.rows; ++r) {
    const Moments moments = row_moments(x, r, epsilon, center);
    const auto n = [&](int64_t c) { return moments.normalize(element(x, r, c)); };
    const auto g = [&](int64_t c) { return double{element(call.in[0], r, c)} * call.in[2].f32()[c]; };
    double mean_g = 0;
    double mean_gn = 0;
    for (int64_t c = 0; c < x.cols; ++c) {
      if (center == Center::mean) mean_g += g(c) / static_cast<double>(x.cols);
      mean_gn += g(c) * n(c) / static_cast<double>(x.cols);
    }
    for (int64_t c = 0; c < x.cols; ++c) {
      const double dx = (g(c) - mean_g - n(c) * mean_gn) * moments.inverse_deviation;
      set_element(call.out[0], r, c, static_cast<float>(dx + (residual ? element(call.in[3], r, c) : 0)));
    }
  }
}

bool has_affine_weights(std::span<const ValueType> in) {
  const ValueType vector{Axis::fixed(1), in[0].cols};
  return in[1] == vector && in[2] == vector;
}

}  // namespace

std::vector<ValueType> LayerNorm::infer(std::span<const ValueType> in) const {
  require(has_affine_weights(in), "a weight and a bias as wide as x");
  return {in[0]};
}

void LayerNorm::reference(const Call& call) const {
  const Tensor& x = call.in[0];
  for (int64_t r = 0; r < x.rows; ++r) {
    const Moments moments = row_moments(x, r, epsilon);
    for (int64_t c = 0; c < x.cols; ++c) store_normalized(call, r, c, moments, activation);
  }
}

void LayerNorm::differentiate(Backward& b) const {
  assert(activation == Activation::none);  // fusion comes after autodiff
  const Value dy = b.d_out[0];
  if (b.wanted[1]) b.d_in[1] = b.graph.emit(LayerNormWeightGrad(epsilon), {dy, b.in[0]});
  if (b.wanted[2]) b.d_in[2] = b.graph.emit(ColumnSum(), {dy});
  if (b.wanted[0]) b.d_in[0] = b.graph.emit(LayerNormInputGrad(epsilon), {dy, b.in[0], b.in[1]});
}

OpPtr LayerNorm::with_activation(Activation then) const {
  return activation == Activation::none ? std::make_shared<LayerNorm>(epsilon, then) : nullptr;
}

std::vector<ValueType> LayerNormInputGrad::infer(std::span<const ValueType> in) const {
  require(in[0] == in[1] && in[2].cols == in[0].cols && (!residual || in[3] == in[0]), "operands of x's shape");
  return {in[0]};
}

void LayerNormInputGrad::reference(const Call& call) const { input_gradient(call, epsilon, Center::mean, residual); }

OpPtr LayerNormInputGrad::with_residual() const {
  return residual ? nullptr : std::make_shared<LayerNormInputGrad>(epsilon, true);
}

std::vector<ValueType> LayerNormWeightGrad::infer(std::span<const ValueType> in) const {
  require(in[0] == in[1], "dy and x of one shape");
  return {{Axis::fixed(1), in[0].cols}};
}

void LayerNormWeightGrad::reference(const Call& call) const {
  const Tensor& x = call.in[1];
  std::vector<double> sums(x.cols);
  for (int64_t r = 0; r < x.rows; ++r) {
    const Moments moments = row_moments(x, r, epsilon);
    for (int64_t c = 0; c < x.cols; ++c) sums[c] += element(call.in[0], r, c) * moments.normalize(element(x, r, c));
  }
  for (int64_t c = 0; c < x.cols; ++c) call.out[0].f32()[c] = static_cast<float>(sums[c]);
}

std::vector<ValueType> RmsNorm::infer(std::span<const ValueType> in) const {
  require(in[1] == ValueType{Axis::fixed(1), in[0].cols}, "a weight as wide as x");
  return {in[0]};
}

void RmsNorm::reference(const Call& call) const {
  const Tensor& x = call.in[0];
  for (int64_t r = 0; r < x.rows; ++r) {
    const Moments moments = row_moments(x, r, epsilon, Center::zero);
    for (int64_t c = 0; c < x.cols; ++c) {
      set_element(call.out[0], r, c, static_cast<float>(moments.normalize(element(x, r, c)) * call.in[1].f32()[c]));
    }
  }
}

void RmsNorm::differentiate(Backward& b) const {
  require(!b.wanted[1], "a frozen weight, since only x has a gradient");
  b.d_in[0] = b.graph.emit(RmsNormInputGrad(epsilon), {b.d_out[0], b.in[0], b.in[1]});
}

std::vector<ValueType> RmsNormInputGrad::infer(std::span<const ValueType> in) const {
  require(in[0] == in[1] && in[2].cols == in[0].cols && (!residual || in[3] == in[0]), "operands of x's shape");
  return {in[0]};
}

void RmsNormInputGrad::reference(const Call& call) const { input_gradient(call, epsilon, Center::zero, residual); }

OpPtr RmsNormInputGrad::with_residual() const {
  return residual ? nullptr : std::make_shared<RmsNormInputGrad>(epsilon, true);
}

std::vector<ValueType> SegmentNorm::infer(std::span<const ValueType> in) const {
  require(has_affine_weights(in), "a weight and a bias as wide as x");
  return {in[0]};
}

void SegmentNorm::reference(const Call& call) const {
  const Tensor& x = call.in[0];
  for (int32_t s = 0; s < x.segments.count; ++s) {
    const int64_t first = x.host_offsets[s];
    const int64_t end = x.host_offsets[s + 1];
    for (int64_t c = 0; c < x.cols; ++c) {
      const Moments moments = moments_of(x.f32() + first * x.cols + c, end - first, x.cols, epsilon);
      for (int64_t r = first; r < end; ++r) store_normalized(call, r, c, moments, activation);
    }
  }
}

OpPtr SegmentNorm::with_activation(Activation then) const {
  return activation == Activation::none ? std::make_shared<SegmentNorm>(epsilon, then) : nullptr;
}

Value layer_norm(Graph& g, Value x, Value weight, Value bias, float epsilon) {
  return g.emit(LayerNorm(epsilon), {x, weight, bias});
}

Value rms_norm(Graph& g, Value x, Value weight, float epsilon) { return g.emit(RmsNorm(epsilon), {x, weight}); }

Value segment_norm(Graph& g, Value x, Value weight, Value bias, float epsilon) {
  return g.emit(SegmentNorm(epsilon), {x, weight, bias});
}

}  // namespace stapes
