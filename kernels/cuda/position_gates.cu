// position_gates: how strongly each query of each head feels WavLM's relative position bias.
//
// Shapes  x [rows, heads * head_dim] -> gates [rows, heads], all f32. Any head size.
// Tiling  A team of 8 lanes spans a head, four columns each at a time. Only two sums of four outputs matter, so the
//         team adds up their weights first, and uses them for four heads.
// Bound   DRAM bandwidth.
#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/reduce.cuh"

namespace stapes::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kTeamSize = 8;
constexpr int kHeadsPerTeam = 4;
constexpr int kOutputsPerSum = 4;

__global__ void __launch_bounds__(kThreads) position_gates_kernel(Matrix by_head, GateWeights weights, Matrix gates) {
  const int64_t first = (int64_t{blockIdx.x} * kThreads + thread_index()) / kTeamSize * kHeadsPerTeam;
  const int member = thread_index() % kTeamSize;
  float sums[kHeadsPerTeam][2] = {};
  for (int col = member * 4; col < by_head.cols; col += kTeamSize * 4) {
    Floats<4> summed[2] = {};
#pragma unroll
    for (int n = 0; n < 2 * kOutputsPerSum; ++n) {
      summed[n / kOutputsPerSum] = summed[n / kOutputsPerSum] + load<4>(weights.linear, n, col);
    }
#pragma unroll
    for (int i = 0; i < kHeadsPerTeam; ++i) {
      const Floats<4> x = load<4>(by_head, min(first + i, by_head.rows - 1), col);
      sums[i][0] += dot(x, summed[0]);
      sums[i][1] += dot(x, summed[1]);
    }
  }

  // Member i finishes head i.
  float own[2] = {};
#pragma unroll
  for (int i = 0; i < 2 * kHeadsPerTeam; ++i) {
    const float sum = reduce_lanes<Sum>(sums[i / 2][i % 2], kTeamSize);
    if (member == i / 2) own[i % 2] = sum;
  }
  const int64_t head = first + member;
  if (member >= kHeadsPerTeam || head >= by_head.rows) return;
#pragma unroll
  for (int n = 0; n < 2 * kOutputsPerSum; ++n) own[n / kOutputsPerSum] += weights.bias[n];
  gates.f32()[head] = sigmoid(own[0]) * (sigmoid(own[1]) * weights.constants[head % gates.cols] - 1) + 2;
}

}  // namespace

void position_gates(Stream stream, const Matrix& x, const GateWeights& weights, const Matrix& gates) {
  const Matrix by_head = {x.data, DType::f32, gates.size(), weights.linear.cols};
  launch(stream, position_gates_kernel, {{ceil_div(by_head.rows, kThreads / kTeamSize * kHeadsPerTeam)}, kThreads},
         by_head, weights, gates);
}

}  // namespace stapes::cuda
