// conv_waveform: the feature extractor's first layer, from one channel of samples to many.
//
// Shapes  x [samples, 1] f32, w [N, size] of any weight type -> y [frames, N] f32, with at most 16 taps and no padding.
// Tiling  A thread keeps the taps of four channels in registers and walks down 64 frames. All lanes read the same
//         samples, and a warp writes 512 bytes of one row. Nothing is rounded.
// Bound   Writing y: ten seconds at 512 channels are 66 MB, for 5 FLOPs a byte.
#include "kernels/cuda/epilogue.cuh"

namespace stapes::cuda {
namespace {

constexpr int kMaxTaps = 16;
constexpr int kFrames = 64;
constexpr int kThreads = 128;

__global__ void __launch_bounds__(kThreads) conv_waveform_kernel(const __grid_constant__ Convolution conv) {
  const RowRange output = rows_of(conv.y_segments, blockIdx.z);
  const int first_frame = static_cast<int>(blockIdx.x) * kFrames;
  const int64_t col = (int64_t{blockIdx.y} * kThreads + threadIdx.x) * 4;
  if (first_frame >= output.count || col >= conv.y.cols) return;

  Floats<4> taps[kMaxTaps];
#pragma unroll
  for (int c = 0; c < 4; ++c) {
    const Floats<kMaxTaps> channel = load_any<kMaxTaps>(conv.w, min(col + c, conv.w.rows - 1), 0);
#pragma unroll
    for (int j = 0; j < kMaxTaps; ++j) taps[j][c] = channel[j];
  }

  const float* samples = conv.x.f32() + conv.x_segments.offsets[blockIdx.z];
  for (int frame = first_frame; frame < min(first_frame + kFrames, output.count); ++frame) {
    const float* window = samples + int64_t{frame} * conv.stride;
    Floats<4> sums{};
#pragma unroll
    for (int j = 0; j < kMaxTaps; ++j) {
      if (j < conv.size) sums = sums + taps[j] * window[j];
    }
    finish(conv.epilogue, sums, conv.y, output.first + frame, col, conv.y.cols);
  }
}

}  // namespace

bool conv_waveform_accepts(const Convolution& conv) {
  return conv.x.cols == 1 && conv.size <= kMaxTaps && conv.padding == 0;
}

void conv_waveform(Stream stream, const Convolution& conv) {
  const Grid blocks = {ceil_div(conv.y_segments.longest, kFrames), ceil_div(conv.y.cols, 4 * kThreads),
                       conv.y_segments.count};
  launch(stream, conv_waveform_kernel, {blocks, kThreads}, conv);
}

}  // namespace stapes::cuda
