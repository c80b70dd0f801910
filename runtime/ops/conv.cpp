#include "runtime/ops/conv.h"

#include <algorithm>

#include "runtime/graph.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/linear.h"

namespace stapes {
namespace {

// y[t, o] = finish(value(x's rows of the same segment, t, o)), with t counted from the segment's start.
template <class Function>
void for_each_output(const Call& call, const Epilogue& epilogue, Function value) {
  const Tensor& x = call.in[0];
  const Tensor& y = call.out[0];
  for (int32_t s = 0; s < y.segments.count; ++s) {
    const Tensor clip = segment_of(x, s);
    for (int64_t row = y.host_offsets[s]; row < y.host_offsets[s + 1]; ++row) {
      for (int64_t o = 0; o < y.cols; ++o) {
        y.f32()[row * y.cols + o] = finish_reference(epilogue, value(clip, row - y.host_offsets[s], o), row, o, y.cols);
      }
    }
  }
}

}  // namespace

std::vector<ValueType> Conv::infer(std::span<const ValueType> in) const {
  require(stride > 0 && in[1].rows.is_fixed() && in[1].cols == size * in[0].cols, "w [n, size * channels]");
  return product_result(fused, in, {in[0].rows.windows(size, stride), in[1].rows.fixed_rows()});
}

void Conv::reference(const Call& call) const {
  for_each_output(call, fused.bind(call), [&](const Tensor& x, int64_t t, int64_t o) {
    double sum = 0;
    for (int64_t j = 0; j < size; ++j) {
      for (int64_t c = 0; c < x.cols; ++c) {
        sum += double{element(x, t * stride + j, c)} * element(call.in[1], o, j * x.cols + c);
      }
    }
    return sum;
  });
}

std::vector<ValueType> GroupedConv::infer(std::span<const ValueType> in) const {
  require(groups > 0 && in[0].cols % groups == 0, "a width that its groups divide");
  require(in[1] == ValueType{Axis::fixed(in[0].cols), size * in[0].cols / groups, in[1].dtype},
          "w [cols, size * width]");
  return product_result(fused, in, in[0]);
}

void GroupedConv::reference(const Call& call) const {
  const int64_t width = call.in[0].cols / groups;
  for_each_output(call, fused.bind(call), [&](const Tensor& x, int64_t t, int64_t o) {
    double sum = 0;
    for (int64_t j = 0; j < size; ++j) {
      const int64_t source = t + j - size / 2;
      if (source < 0 || source >= x.rows) continue;
      for (int64_t c = 0; c < width; ++c) {
        sum += double{element(x, source, o / width * width + c)} * element(call.in[1], o, j * width + c);
      }
    }
    return sum;
  });
}

std::vector<ValueType> Unfold::infer(std::span<const ValueType> in) const {
  require(size > 0 && dilation > 0, "a positive size and dilation");
  return {{in[0].rows.windows((size - 1) * dilation + 1, 1), size * in[0].cols}};
}

void Unfold::reference(const Call& call) const {
  for_each_output(call, {}, [&](const Tensor& x, int64_t t, int64_t o) {
    return element(x, t + o / x.cols * dilation, o % x.cols);
  });
}

std::vector<ValueType> MeanPool::infer(std::span<const ValueType> in) const {
  require(size > 0, "a positive size");
  return {{in[0].rows.groups(size), in[0].cols}};
}

void MeanPool::reference(const Call& call) const {
  for_each_output(call, {}, [&](const Tensor& x, int64_t t, int64_t c) {
    const int64_t count = std::min<int64_t>(size, x.rows - t * size);
    double sum = 0;
    for (int64_t j = 0; j < count; ++j) sum += element(x, t * size + j, c);
    return sum / static_cast<double>(count);
  });
}

Value conv(Graph& g, Value x, Value weight, Value bias, int32_t size, int32_t stride) {
  const Conv op(size, stride, {.bias = bool{bias}});
  return bias ? g.emit(op, {x, weight, bias}) : g.emit(op, {x, weight});
}

Value dilated_conv(Graph& g, Value x, Value weight, Value bias, int32_t size, int32_t dilation) {
  if (size == 1) return linear(g, x, weight, bias);
  if (dilation == 1) return conv(g, x, weight, bias, size, 1);
  return linear(g, g.emit(Unfold(size, dilation), {x}), weight, bias);
}

Value grouped_conv(Graph& g, Value x, Value weight, Value bias, int32_t size, int32_t groups) {
  return g.emit(GroupedConv(size, groups, {.bias = true}), {x, weight, bias});
}

Value mean_pool(Graph& g, Value x, int32_t size) { return size == 1 ? x : g.emit(MeanPool(size), {x}); }

}  // namespace stapes
