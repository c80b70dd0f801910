#include "runtime/ops/logits.h"

#include <algorithm>
#include <cassert>
#include <cmath>
#include <numeric>

#include "runtime/graph.h"

namespace stapes {
namespace {

std::span<const float> row_of(const Matrix& x, int64_t row) {
  return {x.f32() + row * x.cols, static_cast<size_t>(x.cols)};
}

double log_sum_exp(std::span<const float> logits) {
  const double largest = std::ranges::max(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - largest);
  return largest + std::log(total);
}

}  // namespace

std::vector<ValueType> CrossEntropy::infer(std::span<const ValueType> in) const {
  require(in[1] == ValueType{in[0].rows, 1, DType::i32}, "one i32 target for each row");
  return {{in[0].rows, 1}, {in[0].rows, 1}};
}

void CrossEntropy::reference(const Call& call) const {
  for (int64_t r = 0; r < call.in[0].rows; ++r) {
    const std::span<const float> logits = row_of(call.in[0], r);
    const double lse = log_sum_exp(logits);
    call.out[0].f32()[r] = static_cast<float>(lse - logits[call.in[1].i32()[r]]);
    call.out[1].f32()[r] = static_cast<float>(lse);
  }
}

void CrossEntropy::differentiate(Backward& b) const {
  assert(!b.d_out[1]);
  b.d_in[0] = b.graph.emit(CrossEntropyGrad(), {b.d_out[0], b.in[0], b.in[1], b.out[1]});
}

std::vector<ValueType> CrossEntropyGrad::infer(std::span<const ValueType> in) const {
  const ValueType column{in[1].rows, 1};
  require(in[0] == column && in[3] == column && in[2].rows == column.rows, "one d_loss, target and lse for each row");
  return {in[1]};
}

void CrossEntropyGrad::reference(const Call& call) const {
  const Tensor& logits = call.in[1];
  for (int64_t r = 0; r < logits.rows; ++r) {
    for (int64_t c = 0; c < logits.cols; ++c) {
      const double probability = std::exp(double{element(logits, r, c)} - call.in[3].f32()[r]);
      const double target = c == call.in[2].i32()[r] ? 1 : 0;
      set_element(call.out[0], r, c, static_cast<float>(call.in[0].f32()[r] * (probability - target)));
    }
  }
}

std::vector<ValueType> TopTokens::infer(std::span<const ValueType> in) const {
  return {{candidates, 1, DType::i32}, {candidates, 1}, {in[0].rows, 1}};
}

void TopTokens::reference(const Call& call) const {
  for (int64_t r = 0; r < call.in[0].rows; ++r) {
    const std::span<const float> logits = row_of(call.in[0], r);
    const double lse = log_sum_exp(logits);
    call.out[2].f32()[r] = static_cast<float>(lse);

    std::vector<int32_t> ids(logits.size());
    std::iota(ids.begin(), ids.end(), 0);
    if (std::isfinite(lse)) std::ranges::stable_sort(ids, std::greater(), [&](int32_t id) { return logits[id]; });
    int32_t at = call.out[0].host_offsets[r];
    ids.resize(call.out[0].host_offsets[r + 1] - at);
    std::ranges::sort(ids);
    for (const int32_t id : ids) {
      call.out[0].i32()[at] = id;
      call.out[1].f32()[at++] = logits[id];
    }
  }
}

Value cross_entropy(Graph& g, Value logits, Value targets) { return g.emit(CrossEntropy(), {logits, targets}); }

TopTokenValues top_tokens(Graph& g, Value logits, const Axis& candidates) {
  const std::vector<Value> out = g.apply(std::make_shared<TopTokens>(candidates), {logits});
  return {out[0], out[1], out[2]};
}

}  // namespace stapes
