#include "runtime/ops/linear.h"

#include <cassert>

#include "runtime/graph.h"
#include "runtime/ops/elementwise.h"

namespace stapes {
namespace {

// y[r, c] = finish(sum over i < depth of term(r, c, i)).
template <class Term>
void sum_into(const Matrix& y, int64_t depth, const Epilogue& epilogue, Term term) {
  for (int64_t r = 0; r < y.rows; ++r) {
    for (int64_t c = 0; c < y.cols; ++c) {
      double sum = 0;
      for (int64_t i = 0; i < depth; ++i) sum += term(r, c, i);
      y.f32()[r * y.cols + c] = finish_reference(epilogue, sum, r, c, y.cols);
    }
  }
}

}  // namespace

std::vector<ValueType> Linear::infer(std::span<const ValueType> in) const {
  require(in[1].rows.is_fixed() && in[0].cols == in[1].cols, "x [rows, k] and w [n, k]");
  return product_result(fused, in, {in[0].rows, in[1].rows.fixed_rows()});
}

void Linear::reference(const Call& call) const {
  sum_into(call.out[0], call.in[0].cols, fused.bind(call), [&](int64_t r, int64_t n, int64_t k) {
    return double{element(call.in[0], r, k)} * element(call.in[1], n, k);
  });
}

void Linear::differentiate(Backward& b) const {
  assert(fused.activation == Activation::none && !fused.residual);  // fusion comes after autodiff
  const Value dy = b.d_out[0];
  if (b.wanted[1]) b.d_in[1] = b.graph.emit(LinearWeightGrad(), {dy, b.in[0]});
  if (fused.bias && b.wanted[2]) b.d_in[2] = b.graph.emit(ColumnSum(), {dy});
  if (b.wanted[0]) b.d_in[0] = b.graph.emit(LinearInputGrad(), {dy, b.in[1]});
}

std::vector<ValueType> LinearInputGrad::infer(std::span<const ValueType> in) const {
  require(in[1].rows == Axis::fixed(in[0].cols), "dy [rows, n] and w [n, k]");
  return product_result(fused, in, {in[0].rows, in[1].cols});
}

void LinearInputGrad::reference(const Call& call) const {
  sum_into(call.out[0], call.in[0].cols, fused.bind(call), [&](int64_t r, int64_t k, int64_t n) {
    return double{element(call.in[0], r, n)} * element(call.in[1], n, k);
  });
}

std::vector<ValueType> LinearWeightGrad::infer(std::span<const ValueType> in) const {
  require(in[0].rows == in[1].rows, "dy and x on the same rows");
  return {{Axis::fixed(in[0].cols), in[1].cols}};
}

void LinearWeightGrad::reference(const Call& call) const {
  sum_into(call.out[0], call.in[0].rows, {}, [&](int64_t n, int64_t k, int64_t r) {
    return double{element(call.in[0], r, n)} * element(call.in[1], r, k);
  });
}

std::vector<ValueType> ColumnSum::infer(std::span<const ValueType> in) const { return {{Axis::fixed(1), in[0].cols}}; }

void ColumnSum::reference(const Call& call) const {
  sum_into(call.out[0], call.in[0].rows, {}, [&](int64_t, int64_t c, int64_t r) { return element(call.in[0], r, c); });
}

Value linear(Graph& g, Value x, Value weight, Value bias) {
  return bias ? g.emit(Linear({.bias = true}), {x, weight, bias}) : g.emit(Linear({}), {x, weight});
}

}  // namespace stapes
