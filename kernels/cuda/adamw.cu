// adamw: one update of all the trained weights, and the sum of squares that clips their gradient.
//
// Tiling  Four elements a thread. The norm and the learning rate are read on the device, so the host never waits.
// Bound   DRAM bandwidth: 28 bytes for each weight.
#include "kernels/cuda/reduce.cuh"
#include "kernels/cuda/vectors.cuh"

namespace stapes::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kElementsPerBlock = kThreads * 64;

__global__ void __launch_bounds__(kThreads) partial_squares_kernel(const float* x, int64_t count, float* partial) {
  const int64_t first = int64_t{blockIdx.x} * kElementsPerBlock;
  const int64_t end = min(first + kElementsPerBlock, count);
  float sum = 0;
#pragma unroll 4
  for (int64_t at = first + thread_index() * 4; at < end; at += kThreads * 4) {
    const Floats<4> values = load<4>(x + at, end - at);
    sum += dot(values, values);
  }
  sum = shared_memory<BlockReducer>().sum(sum);
  if (thread_index() == 0) partial[blockIdx.x] = sum;
}

__global__ void __launch_bounds__(kThreads) total_kernel(const float* partial, int64_t count, float* total) {
  float sum = 0;
  for (int64_t i = thread_index(); i < count; i += kThreads) sum += partial[i];
  sum = shared_memory<BlockReducer>().sum(sum);
  if (thread_index() == 0) *total = sum;
}

}  // namespace

int64_t sum_squares_scratch(const Matrix& x) { return ceil_div(x.size(), kElementsPerBlock); }

void sum_squares(Stream stream, const Matrix& x, float* scratch, float* total) {
  const int64_t blocks = sum_squares_scratch(x);
  launch(stream, partial_squares_kernel, {{blocks}, kThreads, sizeof(BlockReducer)}, x.f32(), x.size(), scratch);
  launch(stream, total_kernel, {{1}, kThreads, sizeof(BlockReducer)}, scratch, blocks, total);
}

void adamw(Stream stream, const AdamWSettings& settings, const AdamWState& state, const float* gradient,
           const float* gradient_sum_squares, const float* schedule) {
  for_each(stream, ceil_div(state.weights.size(), 4), [=] __device__(int64_t piece) {
    const float norm = sqrtf(*gradient_sum_squares);
    if (!isfinite(norm)) return;
    const float clip = settings.max_norm > 0 ? fminf(1, settings.max_norm / (norm + 1e-6F)) : 1;
    const float rate = schedule[0];
    const float first_correction = schedule[1];
    const float second_correction = schedule[2];
    const auto step = [&](float weight, float first, float second) {
      return weight * (1 - rate * settings.weight_decay) -
             rate * (first / first_correction) / (sqrtf(second / second_correction) + settings.epsilon);
    };

    const int64_t at = piece * 4;
    const int64_t available = state.weights.size() - at;
    const Floats<4> g = load<4>(gradient + at, available) * clip;
    const Floats<4> m = load<4>(state.first_moment + at, available) * settings.beta1 + g * (1 - settings.beta1);
    const Floats<4> v = load<4>(state.second_moment + at, available) * settings.beta2 + g * g * (1 - settings.beta2);
    store(state.weights.f32() + at, available, map(step, load<4>(state.weights.f32() + at, available), m, v));
    store(state.first_moment + at, available, m);
    store(state.second_moment + at, available, v);
  });
}

}  // namespace stapes::cuda
