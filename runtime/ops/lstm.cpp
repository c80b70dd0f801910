#include "runtime/ops/lstm.h"

#include <cassert>
#include <cmath>

#include "runtime/graph.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/indexing.h"
#include "runtime/ops/linear.h"
#include "runtime/ops/sequence.h"

namespace stapes {
namespace {

constexpr int64_t kGates = 4;

// Calls visit(direction, rows) for each direction of each segment, with the rows in the order of its steps.
template <class Visit>
void for_each_pass(const Tensor& x, int32_t directions, Visit visit) {
  for (int32_t s = 0; s < x.segments.count; ++s) {
    const int64_t first = x.host_offsets[s];
    const int64_t length = x.host_offsets[s + 1] - first;
    for (int64_t direction = 0; direction < directions; ++direction) {
      std::vector<int64_t> rows(length);
      for (int64_t t = 0; t < length; ++t) rows[t] = first + (direction == 0 ? t : length - 1 - t);
      visit(direction, rows);
    }
  }
}

// One product over all steps for each direction, padded to the rows of w that the direction has.
Value weight_gradient(Graph& g, Value dx, Value h, int32_t directions) {
  const ValueType states = g.type(h);
  const int64_t width = states.cols / directions;
  const int64_t gates = kGates * width;
  Value total;
  for (int64_t d = 0; d < directions; ++d) {
    const Value before = reshape(g, columns(g, h, d * width, width), states.rows, width, d == 0 ? -width : width);
    const Value product = g.emit(LinearWeightGrad(), {columns(g, dx, d * gates, gates), before});
    const Value part = reshape(g, product, Axis::fixed(directions * gates), width, -d * gates * width);
    total = total ? add(g, total, part) : part;
  }
  return total;
}

}  // namespace

std::vector<ValueType> Lstm::infer(std::span<const ValueType> in) const {
  require(directions == 1 || directions == 2, "one or two directions");
  require(in[0].cols == directions * kGates * in[1].cols && in[1].rows == Axis::fixed(in[0].cols),
          "x [rows, directions * 4 * width] and w [directions * 4 * width, width]");
  const ValueType states{in[0].rows, directions * in[1].cols};
  return {states, in[0], states};
}

void Lstm::reference(const Call& call) const {
  const Tensor& w = call.in[1];
  const int64_t width = w.cols;
  for_each_pass(call.in[0], directions, [&](int64_t direction, const std::vector<int64_t>& rows) {
    std::vector<double> h(width);
    std::vector<double> c(width);
    std::vector<double> gates(kGates * width);
    for (const int64_t row : rows) {
      for (int64_t n = 0; n < kGates * width; ++n) {
        const int64_t col = direction * kGates * width + n;
        double sum = element(call.in[0], row, col);
        for (int64_t k = 0; k < width; ++k) sum += h[k] * element(w, col, k);
        gates[n] = activate_reference(n / width == 2 ? Activation::tanh : Activation::sigmoid, sum);
        set_element(call.out[1], row, col, static_cast<float>(gates[n]));
      }
      for (int64_t k = 0; k < width; ++k) {
        c[k] = gates[width + k] * c[k] + gates[k] * gates[2 * width + k];
        h[k] = gates[3 * width + k] * std::tanh(c[k]);
        set_element(call.out[0], row, direction * width + k, static_cast<float>(h[k]));
        set_element(call.out[2], row, direction * width + k, static_cast<float>(c[k]));
      }
    }
  });
}

void Lstm::differentiate(Backward& b) const {
  assert(!b.d_out[1] && !b.d_out[2]);
  b.d_in[0] = b.graph.emit(LstmGrad(directions), {b.d_out[0], b.out[1], b.out[2], b.in[1]});
  if (b.wanted[1]) b.d_in[1] = weight_gradient(b.graph, b.d_in[0], b.out[0], directions);
}

std::vector<ValueType> LstmGrad::infer(std::span<const ValueType> in) const {
  const std::vector<ValueType> operands = {in[1], in[3]};
  require(in[0] == Lstm(directions).infer(operands)[0] && in[2] == in[0], "the results of the matching LSTM");
  return {in[1]};
}

void LstmGrad::reference(const Call& call) const {
  const Tensor& w = call.in[3];
  const int64_t width = w.cols;
  for_each_pass(call.in[0], directions, [&](int64_t direction, const std::vector<int64_t>& rows) {
    const int64_t first_gate = direction * kGates * width;
    std::vector<double> dc(width);
    std::vector<double> dx(kGates * width);
    for (int64_t t = std::ssize(rows) - 1; t >= 0; --t) {
      const std::vector<double> dx_after = dx;
      for (int64_t k = 0; k < width; ++k) {
        const int64_t col = direction * width + k;
        double dh = element(call.in[0], rows[t], col);
        for (int64_t n = 0; n < kGates * width; ++n) dh += dx_after[n] * element(w, first_gate + n, k);

        const auto gate = [&](int64_t n) { return double{element(call.in[1], rows[t], first_gate + n * width + k)}; };
        const double squashed = std::tanh(double{element(call.in[2], rows[t], col)});
        const double c_before = t == 0 ? 0 : element(call.in[2], rows[t - 1], col);
        dc[k] += dh * gate(3) * (1 - squashed * squashed);
        dx[k] = dc[k] * gate(2) * gate(0) * (1 - gate(0));
        dx[width + k] = dc[k] * c_before * gate(1) * (1 - gate(1));
        dx[2 * width + k] = dc[k] * gate(0) * (1 - gate(2) * gate(2));
        dx[3 * width + k] = dh * squashed * gate(3) * (1 - gate(3));
        dc[k] *= gate(1);
      }
      for (int64_t n = 0; n < kGates * width; ++n) {
        set_element(call.out[0], rows[t], first_gate + n, static_cast<float>(dx[n]));
      }
    }
  });
}

Value lstm(Graph& g, Value x, Value weight, int32_t directions) { return g.emit(Lstm(directions), {x, weight}); }

}  // namespace stapes
