// What tells attention about positions: Llama's rotation, and the gates of WavLM's bias.

#include <hwy/contrib/math/math-inl.h>

#include "kernels/cpu/simd/functions.h"
#include "kernels/cpu/simd/parallel.h"
#include "kernels/cpu/simd/table.h"

namespace stapes::cpu::STAPES_SIMD {
namespace {

// Takes whole turns out of each angle in double, so that a far position loses nothing more than its rounding to f32.
void sines_and_cosines(float position, const float* frequencies, int64_t count, float* sines, float* cosines) {
  constexpr double kTurn = 2 * std::numbers::pi;
  constexpr double kRounder = 0x1.8p52;  // adding it rounds to an integer
  for (int64_t i = 0; i < count; ++i) {
    const double turns = double{position * frequencies[i]} * (1 / kTurn);
    sines[i] = static_cast<float>((turns - (turns + kRounder - kRounder)) * kTurn);
  }
  for_each_vector(count, [=](int64_t i, auto lanes) {
    const Vector angle = lanes.load(sines + i);
    lanes.store(hn::Sin(kFloats, angle), sines + i);
    lanes.store(hn::Cos(kFloats, angle), cosines + i);
  });
}

void rope(const Context& context, const Matrix& qkv, const Rotation& rotation, float* y) {
  const int64_t half = rotation.shape.head_dim / 2;
  const int64_t turned = qkv.cols - rotation.shape.key_width();
  const Workspace workspace(context, 0, 2 * half);
  for_each_piece(
      context, qkv.rows, rows_per_task(context, qkv.rows, qkv.cols), [&](int64_t first, int64_t count, int thread) {
        float* sines = workspace.of_thread(thread);
        float* cosines = sines + half;
        for (int64_t row = first; row < first + count; ++row) {
          const auto position = static_cast<float>(rotation.positions[row]);
          sines_and_cosines(rotation.inverse ? -position : position, rotation.frequencies, half, sines, cosines);
          const float* from = qkv.f32() + row * qkv.cols;
          float* to = y + row * qkv.cols;
          for (int64_t head = 0; head < turned; head += 2 * half) {
            for_each_vector(half, [=](int64_t i, auto lanes) {
              const Vector a = lanes.load(from + head + i);
              const Vector b = lanes.load(from + head + half + i);
              const Vector sine = lanes.load(sines + i);
              const Vector cosine = lanes.load(cosines + i);
              lanes.store(hn::NegMulAdd(b, sine, a * cosine), to + head + i);
              lanes.store(hn::MulAdd(a, sine, b * cosine), to + head + half + i);
            });
          }
          copy_run(from + turned, qkv.cols - turned, to + turned);
        }
      });
}

// Only the sums of four outputs are used, so the layer's rows are summed first, which leaves two products for a head.
void position_gates(const Context& context, const Matrix& x, const GateWeights& weights, const Matrix& gates) {
  const int64_t heads = gates.cols;
  const int64_t head_dim = x.cols / heads;
  float* summed = context.scratch.reserve(2 * head_dim + gates.size());
  float biases[2] = {};
  fill_run(0, 2 * head_dim, summed);
  for (int64_t n = 0; n < 8; ++n) {
    float* sum = summed + n / 4 * head_dim;
    add_run(sum, weights.weight + n * head_dim, head_dim, sum);
    biases[n / 4] += weights.bias[n];
  }

  for_each_row(context, x.rows, x.cols, [&](int64_t row) {
    float* a = gates.f32() + row * heads;
    float* b = summed + 2 * head_dim + row * heads;
    for (int64_t head = 0; head < heads; ++head) {
      const float* from = x.f32() + row * x.cols + head * head_dim;
      a[head] = dot_of_runs(from, summed, head_dim) + biases[0];
      b[head] = dot_of_runs(from, summed + head_dim, head_dim) + biases[1];
    }
    for_each_vector(heads, [&](int64_t i, auto lanes) {
      const Vector inner = hn::MulSub(sigmoid(lanes.load(b + i)), lanes.load(weights.constant + i), splat(1));
      lanes.store(hn::MulAdd(sigmoid(lanes.load(a + i)), inner, splat(2)), a + i);
    });
  });
}

}  // namespace

void add_positions(Kernels& table) {
  table.rope = rope;
  table.position_gates = position_gates;
}

}  // namespace stapes::cpu::STAPES_SIMD
