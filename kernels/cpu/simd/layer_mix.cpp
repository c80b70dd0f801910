// The learned sum of an encoder's states, and its gradient. Each reads the states once, in order.

#include "kernels/cpu/simd/functions.h"
#include "kernels/cpu/simd/parallel.h"
#include "kernels/cpu/simd/table.h"

namespace stapes::cpu::STAPES_SIMD {
namespace {

// The softmax of the logits, in the scratch.
const float* layer_shares(const Context& context, const Matrix& logits) {
  float* shares = context.scratch.reserve(logits.cols);
  copy_run(logits.f32(), logits.cols, shares);
  scale_run(shares, 1 / exponentiate(shares, logits.cols, 1).total, logits.cols, shares);
  return shares;
}

void layer_mix(const Context& context, const float* x, const Matrix& logits, const Matrix& y) {
  const int64_t layers = logits.cols;
  const float* shares = layer_shares(context, logits);
  for_each_row(context, y.rows, layers * y.cols, [&](int64_t row) {
    float* sum = y.f32() + row * y.cols;
    fill_run(0, y.cols, sum);
    for (int64_t l = 0; l < layers; ++l) add_scaled_run(x + (row * layers + l) * y.cols, shares[l], y.cols, sum);
  });
}

// With p the softmax and t[l] the sum of dy times layer l:  d_logits = p (t - p . t).
void layer_mix_grad(const Context& context, const Matrix& dy, const float* x, const Matrix& logits, float* d_logits) {
  const int64_t layers = logits.cols;
  sum_over_rows(context, dy.rows, layers, d_logits, [&](int64_t row, float* partial) {
    for (int64_t l = 0; l < layers; ++l) {
      partial[l] += dot_of_runs(dy.f32() + row * dy.cols, x + (row * layers + l) * dy.cols, dy.cols);
    }
  });
  const float* shares = layer_shares(context, logits);
  const float mean = dot_of_runs(shares, d_logits, layers);
  for (int64_t l = 0; l < layers; ++l) d_logits[l] = shares[l] * (d_logits[l] - mean);
}

}  // namespace

void add_layer_mix(Kernels& table) {
  table.layer_mix = layer_mix;
  table.layer_mix_grad = layer_mix_grad;
}

}  // namespace stapes::cpu::STAPES_SIMD
