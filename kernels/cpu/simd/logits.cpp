// Kernels on rows of logits.

#include "kernels/cpu/simd/functions.h"
#include "kernels/cpu/simd/parallel.h"
#include "kernels/cpu/simd/table.h"

namespace stapes::cpu::STAPES_SIMD {
namespace {

// Not finite if the row holds a NaN or +inf.
float log_sum_exp_of(const float* logits, int64_t count) {
  const float largest = max_of_run(logits, count);
  const float total = sum_over(
      count, [=](int64_t i, auto lanes) { return exp2((lanes.load(logits + i) - splat(largest)) * splat(kLog2E)); });
  return Softmax{largest, total}.log_sum_exp();
}

void cross_entropy(const Context& context, const Matrix& logits, const int32_t* targets, float* loss,
                   float* log_sum_exp) {
  for_each_row(context, logits.rows, logits.cols, [&](int64_t row) {
    const float* values = logits.f32() + row * logits.cols;
    log_sum_exp[row] = log_sum_exp_of(values, logits.cols);
    loss[row] = log_sum_exp[row] - values[targets[row]];
  });
}

void cross_entropy_grad(const Context& context, const float* d_loss, const Matrix& logits, const int32_t* targets,
                        const float* log_sum_exp, float* d_logits) {
  for_each_row(context, logits.rows, logits.cols, [&](int64_t row) {
    const float* from = logits.f32() + row * logits.cols;
    float* to = d_logits + row * logits.cols;
    const Vector weight = splat(d_loss[row]);
    const Vector shift = splat(log_sum_exp[row]);
    for_each_vector(logits.cols, [=](int64_t i, auto lanes) {
      lanes.store(weight * exp2((lanes.load(from + i) - shift) * splat(kLog2E)), to + i);
    });
    to[targets[row]] -= d_loss[row];
  });
}

struct Candidate {
  float logit;
  int32_t id;
};

// Leaves the `wanted` best in found, in order of id. found has room for twice as many: whenever it fills, the worse
// half goes and the bar to enter rises, so most vectors are passed over after one comparison.
void select_best(const float* logits, int64_t count, int64_t wanted, Candidate* found) {
  int64_t size = 0;
  const auto keep_best = [&] {
    std::nth_element(found, found + wanted - 1, found + size, [](const Candidate& a, const Candidate& b) {
      return a.logit > b.logit || (a.logit == b.logit && a.id < b.id);
    });
    size = wanted;
    return found[wanted - 1].logit;
  };
  for (; size < wanted; ++size) found[size] = {logits[size], static_cast<int32_t>(size)};
  float bar = keep_best();
  for (int64_t first = wanted; first < count; first += kLanes) {
    if (first + kLanes <= count && hn::AllFalse(kFloats, widen(logits + first) > splat(bar))) continue;
    for (int64_t id = first; id < std::min(first + kLanes, count); ++id) {
      if (logits[id] > bar) found[size++] = {logits[id], static_cast<int32_t>(id)};
      if (size == 2 * wanted) bar = keep_best();
    }
  }
  keep_best();
  std::sort(found, found + wanted, [](const Candidate& a, const Candidate& b) { return a.id < b.id; });
}

void top_tokens(const Context& context, const Matrix& logits, const Packed& ids, float* top_logits,
                float* log_sum_exp) {
  const Workspace workspace(context, 0, 2 * ids.segments.longest * sizeof(Candidate) / sizeof(float));
  context.pool.for_each(logits.rows, [&](int64_t row, int thread) {
    const float* values = logits.f32() + row * logits.cols;
    const int64_t wanted = length_of(ids.segments, row);
    log_sum_exp[row] = log_sum_exp_of(values, logits.cols);
    // A NaN has no rank, so such a row gives its first ids.
    const bool ranked = !std::isnan(log_sum_exp[row]);
    auto* found = reinterpret_cast<Candidate*>(workspace.of_thread(thread));
    if (ranked) select_best(values, logits.cols, wanted, found);
    for (int64_t i = 0, at = ids.segments.offsets[row]; i < wanted; ++i, ++at) {
      ids.i32()[at] = ranked ? found[i].id : static_cast<int32_t>(i);
      top_logits[at] = values[ids.i32()[at]];
    }
  });
}

}  // namespace

void add_logits(Kernels& table) {
  table.cross_entropy = cross_entropy;
  table.cross_entropy_grad = cross_entropy_grad;
  table.top_tokens = top_tokens;
}

}  // namespace stapes::cpu::STAPES_SIMD
