// rope: turns the pairs of each query and key head by their row's position, and copies the values.
//
// Shapes  x and y [rows, q | k | v] f32, with heads of any even size.
// Tiling  A thread takes four neighbouring pairs of one head.
// Bound   DRAM bandwidth, or the launch itself in a decode step.
#include "kernels/cuda/vectors.cuh"

namespace stapes::cuda {
namespace {

// angle / pi, less whole turns. sincosf would reduce a large angle as exactly, but in local memory.
__device__ float half_turns(float angle) {
  constexpr double kInversePi = 0.31830988618379067;
  constexpr auto kHigh = static_cast<float>(kInversePi);
  constexpr auto kLow = static_cast<float>(kInversePi - kHigh);
  return fmaf(angle, kHigh, -2 * rintf(angle * (kHigh / 2))) + angle * kLow;
}

}  // namespace

void rope(Stream stream, const Rotation& rotation, const Matrix& x, const Matrix& y) {
  const AttentionShape shape = rotation.shape;
  const int pairs = shape.head_dim / 2;
  const int heads = shape.heads + 2 * shape.kv_heads;
  for_each_piece<4>(stream, {.rows = x.rows * heads, .cols = pairs}, [=] __device__(int64_t head, int64_t pair) {
    const int64_t at = head * shape.head_dim + pair;
    const int64_t available = pairs - pair;
    Floats<4> a = load<4>(x.f32() + at, available);
    Floats<4> b = load<4>(x.f32() + at + pairs, available);
    if (head % heads < shape.heads + shape.kv_heads) {
      const int64_t row = head / heads;
      const auto position = static_cast<float>(rotation.positions[row]);
      const Floats<4> angles =
          load<4>(rotation.frequencies + pair, available) * (rotation.inverse ? -position : position);
      Floats<4> sines;
      Floats<4> cosines;
#pragma unroll
      for (int i = 0; i < 4; ++i) sincospif(half_turns(angles[i]), &sines[i], &cosines[i]);
      const Floats<4> turned = a * cosines - b * sines;
      b = b * cosines + a * sines;
      a = turned;
    }
    store(y.f32() + at, available, a);
    store(y.f32() + at + pairs, available, b);
  });
}

}  // namespace stapes::cuda
