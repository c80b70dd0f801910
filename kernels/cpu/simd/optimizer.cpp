// The gradient's norm and the AdamW step. Both are bound by memory bandwidth.

#include "kernels/cpu/simd/parallel.h"
#include "kernels/cpu/simd/table.h"

namespace stapes::cpu::STAPES_SIMD {
namespace {

// Pieces of a fixed size are summed in f32, and their sums in double.
float sum_squares(const Context& context, const Matrix& x) {
  const int64_t pieces = ceil_div(x.size(), kTaskElements);
  float* sums = context.scratch.reserve(pieces);
  for_each_row(context, pieces, kTaskElements, [&](int64_t piece) {
    const int64_t first = piece * kTaskElements;
    const int64_t count = std::min(x.size() - first, int64_t{kTaskElements});
    sums[piece] = sum_over(count, [from = x.f32() + first](int64_t i, auto lanes) {
      const Vector v = lanes.load(from + i);
      return v * v;
    });
  });
  double total = 0;
  for (int64_t piece = 0; piece < pieces; ++piece) total += sums[piece];
  return static_cast<float>(total);
}

void adamw(const Context& context, const AdamWStep& step, const Matrix& gradient, float* w, float* m, float* v) {
  if (!std::isfinite(step.gradient_squares)) return;
  const AdamWSettings settings = step.settings;
  const float norm = sqrtf(step.gradient_squares) + 1e-6F;
  const float clip = settings.max_norm > 0 && settings.max_norm < norm ? settings.max_norm / norm : 1;
  const float decay = 1 - step.rate * settings.weight_decay;
  const float stride = step.rate / step.correction1;
  const float unbias = 1 / step.correction2;

  for_each_vector(context, gradient.size(), [=, from = gradient.f32()](int64_t i, auto lanes) {
    const Vector g = lanes.load(from + i) * splat(clip);
    const Vector mean = hn::MulAdd(splat(settings.beta1), lanes.load(m + i), splat(1 - settings.beta1) * g);
    const Vector square = hn::MulAdd(splat(settings.beta2), lanes.load(v + i), splat(1 - settings.beta2) * g * g);
    const Vector direction = mean / (hn::Sqrt(square * splat(unbias)) + splat(settings.epsilon));
    lanes.store(mean, m + i);
    lanes.store(square, v + i);
    lanes.store(hn::NegMulAdd(splat(stride), direction, lanes.load(w + i) * splat(decay)), w + i);
  });
}

}  // namespace

void add_optimizer(Kernels& table) {
  table.sum_squares = sum_squares;
  table.adamw = adamw;
}

}  // namespace stapes::cpu::STAPES_SIMD
