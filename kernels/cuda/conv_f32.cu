// conv_f32: the twin of conv_mma with no rounding of the operands, for any shape.
//
// Shapes  x, w and y in f32.
// Tiling  A block computes 64 frames by 64 channels, 16 steps of the sum at a time; a thread keeps 4 by 4 sums.
// Bound   Shared memory: a thread reads two vectors for 16 multiply-adds.
#include "kernels/cuda/conv_tile.cuh"

namespace stapes::cuda {
namespace {

constexpr int kSide = 64;
constexpr int kDepth = 16;
constexpr int kThreadsAcross = kSide / 4;
constexpr int kThreads = kThreadsAcross * kThreadsAcross;

// Stored with k outermost, so that a thread's four rows or columns are one vector.
struct alignas(16) Shared {
  float windows[kDepth][kSide + 4];
  float weights[kDepth][kSide + 4];
};

__global__ void __launch_bounds__(kThreads) conv_f32_kernel(const __grid_constant__ Convolution conv) {
  const ConvTile<kSide, kSide> tile(conv);
  if (tile.is_empty()) return;
  auto& shared = shared_memory<Shared>();
  const int first_row = thread_index() / kThreadsAcross * 4;
  const int first_col = thread_index() % kThreadsAcross * 4;

  Floats<4> sums[4] = {};
  for (int first_k = 0; first_k < tile.depth(); first_k += kDepth) {
    const int own_k = thread_index() % kDepth;
    for (int i = thread_index() / kDepth; i < kSide; i += kThreads / kDepth) {
      const auto* input = tile.window<float>(i, first_k + own_k);
      const auto* weight = tile.weight<float>(i, first_k + own_k);
      shared.windows[own_k][i] = input ? *input : 0;
      shared.weights[own_k][i] = weight ? *weight : 0;
    }
    __syncthreads();
#pragma unroll
    for (int k = 0; k < kDepth; ++k) {
      const auto inputs = load_aligned<Floats<4>>(&shared.windows[k][first_row]);
      const auto weights = load_aligned<Floats<4>>(&shared.weights[k][first_col]);
#pragma unroll
      for (int r = 0; r < 4; ++r) sums[r] = sums[r] + weights * inputs[r];
    }
    __syncthreads();
  }
#pragma unroll
  for (int r = 0; r < 4; ++r) tile.write(first_row + r, first_col, sums[r]);
}

}  // namespace

void conv_f32(Stream stream, const Convolution& conv) {
  launch(stream, conv_f32_kernel, {ConvTile<kSide, kSide>::grid(conv), kThreads, sizeof(Shared)}, conv);
}

}  // namespace stapes::cuda
