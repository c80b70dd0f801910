#include "runtime/ops/conv_pair.h"

#include "runtime/ops/norm.h"

namespace stapes {
namespace {

// x, then the inputs from `begin` to `end`.
template <class T>
std::vector<T> operands(const T& x, std::span<const T> in, size_t begin, size_t end) {
  std::vector<T> result = {x};
  result.insert(result.end(), in.begin() + begin, in.begin() + end);
  return result;
}

OpPtr norm_op(const ConvPair::Norm& norm) {
  if (norm.per_segment) return std::make_shared<SegmentNorm>(norm.epsilon, norm.activation);
  return std::make_shared<LayerNorm>(norm.epsilon, norm.activation);
}

}  // namespace

bool ConvPair::accepts(int64_t channels, const Conv& first, const Conv& second) {
  return channels == 1 && first.size <= kMaxFirstSize && first.fused.activation == Activation::none &&
         !first.fused.residual && !second.fused.residual;
}

std::vector<ValueType> ConvPair::infer(std::span<const ValueType> in) const {
  require(accepts(in[0].cols, first, second), "a short first window on one channel, and no residual");
  const size_t norm_at = in.size() - 2;
  const ValueType filtered = first.infer(operands(in[0], in, first_weight(), norm_at)).front();
  const ValueType normalized = norm_op(norm)->infer(operands(filtered, in, norm_at, in.size())).front();
  return second.infer(operands(normalized, in, 1, first_weight()));
}

void ConvPair::reference(const Call& call) const {
  const Tensor& x = call.in[0];
  const Axis windows = Axis::input("samples").windows(first.size, first.stride);
  std::vector<int32_t> offsets = {0};
  for (int32_t s = 0; s < x.segments.count; ++s) {
    offsets.push_back(offsets.back() + windows.length_from(x.host_offsets[s + 1] - x.host_offsets[s]));
  }
  const int64_t channels = call.in[first_weight()].rows;
  std::vector<float> values(2 * channels * offsets.back());
  const Tensor filtered = {
      {values.data(), DType::f32, offsets.back(), channels}, {offsets.data(), x.segments.count}, offsets};
  Tensor normalized = filtered;
  normalized.data = values.data() + filtered.size();

  const size_t norm_at = call.in.size() - 2;
  first.reference({operands(x, call.in, first_weight(), norm_at), {&filtered, 1}});
  norm_op(norm)->reference({operands(filtered, call.in, norm_at, call.in.size()), {&normalized, 1}});
  second.reference({operands(normalized, call.in, 1, first_weight()), call.out});
}

}  // namespace stapes
