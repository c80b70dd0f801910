// Kernels on each element alone.

#include "kernels/cpu/simd/functions.h"
#include "kernels/cpu/simd/parallel.h"
#include "kernels/cpu/simd/table.h"
#include "kernels/dropout_mask.h"

namespace stapes::cpu::STAPES_SIMD {
namespace {

void add(const Context& context, const Matrix& a, const float* b, float* y) {
  for_each_vector(context, a.size(), [=, from = a.f32()](int64_t i, auto lanes) {
    lanes.store(lanes.load(from + i) + lanes.load(b + i), y + i);
  });
}

void multiply(const Context& context, const Matrix& a, const float* b, float* y) {
  for_each_vector(context, a.size(), [=, from = a.f32()](int64_t i, auto lanes) {
    lanes.store(lanes.load(from + i) * lanes.load(b + i), y + i);
  });
}

void activate(const Context& context, const Matrix& x, Activation activation, float* y) {
  with_activation(activation, [&](auto function) {
    for_each_vector(context, x.size(), [=, from = x.f32()](int64_t i, auto lanes) {
      lanes.store(function.value(lanes.load(from + i)), y + i);
    });
  });
}

void activate_grad(const Context& context, const float* dy, const Matrix& x, Activation activation, float* dx) {
  with_activation(activation, [&](auto function) {
    for_each_vector(context, x.size(), [=, from = x.f32()](int64_t i, auto lanes) {
      lanes.store(lanes.load(dy + i) * function.slope(lanes.load(from + i)), dx + i);
    });
  });
}

void dropout(const Context& context, const Packed& x, const int32_t* keys, float rate, uint32_t site, float* y) {
  const uint32_t threshold = dropout_threshold(rate);
  const Vector gain = splat(1 / (1 - rate));
  for_each_row(context, x.rows, x.cols, [&](int64_t row) {
    const int64_t segment = segment_of(x.segments, row);
    const uint32_t stream = dropout_stream(keys[segment], site);
    const int64_t first_element = (row - x.segments.offsets[segment]) * x.cols;
    for_each_vector(x.cols, [=, from = x.f32() + row * x.cols, to = y + row * x.cols](int64_t i, auto lanes) {
      // The compiler vectorizes this loop, so the generator has one definition for all devices.
      const auto element = static_cast<uint32_t>(first_element + i);
      float kept[kLanes];
      for (uint32_t lane = 0; lane < kLanes; ++lane) kept[lane] = dropout_keeps(stream, element + lane, threshold);
      lanes.store(hn::IfThenElseZero(widen(kept) > zeros(), lanes.load(from + i) * gain), to + i);
    });
  });
}

void fill(const Context& context, float value, const Matrix& y) {
  for_each_vector(context, y.size(),
                  [value, to = y.f32()](int64_t i, auto lanes) { lanes.store(splat(value), to + i); });
}

}  // namespace

void add_elementwise(Kernels& table) {
  table.add = add;
  table.multiply = multiply;
  table.activate = activate;
  table.activate_grad = activate_grad;
  table.dropout = dropout;
  table.fill = fill;
}

}  // namespace stapes::cpu::STAPES_SIMD
