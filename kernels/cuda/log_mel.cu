// log_mel: from a waveform to the log energies of its frames in a bank of filters, with nothing stored between.
//
// Shapes  All f32. The FFT's size is a power of two, and takes 12 bytes of shared memory for each point.
// Tiling  One block per frame: a radix-2 FFT in place, and then a warp for each filter.
// Bound   Reading the filters from cache: 80 of them over an FFT of 512 are 82 KB for each frame.
#include "kernels/cuda/reduce.cuh"
#include "kernels/cuda/vectors.cuh"

namespace stapes::cuda {
namespace {

constexpr int kThreads = 128;

struct alignas(8) Complex {
  float real, imaginary;
};

// Decimation in frequency, which leaves the spectrum in bit-reversed order. roots[k] is exp(-2 pi i k / size).
__device__ void transform(Complex* points, const Complex* roots, int size) {
  for (int span = size / 2, root_step = 1; span > 0; span /= 2, root_step *= 2) {
    for (int i = thread_index(); i < size / 2; i += kThreads) {
      const int offset = i & (span - 1);
      const int first = 2 * i - offset;
      const Complex a = points[first];
      const Complex b = points[first + span];
      const Complex root = roots[offset * root_step];
      const Complex difference = {a.real - b.real, a.imaginary - b.imaginary};
      points[first] = {a.real + b.real, a.imaginary + b.imaginary};
      points[first + span] = {difference.real * root.real - difference.imaginary * root.imaginary,
                              difference.real * root.imaginary + difference.imaginary * root.real};
    }
    __syncthreads();
  }
}

__global__ void __launch_bounds__(kThreads) log_mel_kernel(const __grid_constant__ MelSpectrogram mel, int size) {
  const int64_t row = blockIdx.x;
  const int segment = segment_of(mel.y_segments, row);
  const float* samples =
      mel.waveform + mel.waveform_segments.offsets[segment] + (row - mel.y_segments.offsets[segment]) * mel.hop;
  Complex* points = &shared_memory<Complex>();
  Complex* roots = points + size;
  for (int i = thread_index(); i < size; i += kThreads) {
    points[i] = {i < mel.window.cols ? samples[i] * mel.window.f32()[i] : 0, 0};
    if (i < size / 2) sincospif(-2.0F * i / size, &roots[i].imaginary, &roots[i].real);
  }
  __syncthreads();
  transform(points, roots, size);

  auto* powers = reinterpret_cast<float*>(roots);  // which are used up
  for (int k = thread_index(); k < mel.filters.cols; k += kThreads) {
    const Complex point = points[__brev(k) >> (33 - __ffs(size))];
    powers[k] = point.real * point.real + point.imaginary * point.imaginary;
  }
  __syncthreads();

  for (int bin = warp_index(); bin < mel.y.cols; bin += warp_count()) {
    const float* filter = address_of(mel.filters, bin, 0);
    float energy = 0;
#pragma unroll 4
    for (int k = lane_index(); k < mel.filters.cols; k += kWarpSize) energy += filter[k] * powers[k];
    energy = reduce_lanes<Sum>(energy);
    // Unlike fmaxf, this passes a NaN on.
    if (lane_index() == 0) *address_of(mel.y, row, bin) = logf(energy < mel.floor ? mel.floor : energy);
  }
}

}  // namespace

void log_mel(Stream stream, const MelSpectrogram& mel) {
  const int size = 2 * static_cast<int>(mel.filters.cols - 1);
  launch(stream, log_mel_kernel, {{mel.y.rows}, kThreads, (size + size / 2) * sizeof(Complex)}, mel, size);
}

}  // namespace stapes::cuda
