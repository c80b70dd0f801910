#include "runtime/ops/rope.h"

#include <algorithm>
#include <cmath>

#include "runtime/graph.h"

namespace stapes {

std::vector<ValueType> Rope::infer(std::span<const ValueType> in) const {
  require(in[0].cols == shape.query_width() + 2 * shape.key_width(), "the columns [q | k | v]");
  require(in[1] == ValueType{in[0].rows, 1, DType::i32}, "one i32 position for each row");
  require(in[2].rows == Axis::fixed(1) && 2 * in[2].cols == shape.head_dim, "a frequency for each pair in a head");
  return {in[0]};
}

void Rope::reference(const Call& call) const {
  const Tensor& x = call.in[0];
  const Tensor& y = call.out[0];
  const int64_t half = shape.head_dim / 2;
  std::copy_n(x.f32(), x.size(), y.f32());
  for (int64_t r = 0; r < x.rows; ++r) {
    for (int64_t i = 0; i < half; ++i) {
      const float angle = element(call.in[1], r, 0) * call.in[2].f32()[i];
      const double cosine = std::cos(double{angle});
      const double sine = std::sin(double{inverse ? -angle : angle});
      for (int64_t c = i; c < shape.query_width() + shape.key_width(); c += shape.head_dim) {
        set_element(y, r, c, static_cast<float>(element(x, r, c) * cosine - element(x, r, c + half) * sine));
        set_element(y, r, c + half, static_cast<float>(element(x, r, c + half) * cosine + element(x, r, c) * sine));
      }
    }
  }
}

void Rope::differentiate(Backward& b) const {
  require(!b.wanted[2], "frozen frequencies, which have no gradient");
  b.d_in[0] = b.graph.emit(Rope(shape, !inverse), {b.d_out[0], b.in[1], b.in[2]});
}

Value rope(Graph& g, Value qkv, Value positions, Value frequencies, AttentionShape shape) {
  return g.emit(Rope(shape), {qkv, positions, frequencies});
}

}  // namespace stapes
