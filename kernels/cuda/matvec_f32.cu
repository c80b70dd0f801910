// matvec_f32: y[r, n] = epilogue(sum_k w[n, k] x[r, k]) for a few rows, with no rounding of the operands.
//
// Shapes  x [rows, K] f32, w [N, K] of any weight type -> y [rows, N] f32. Any N and K.
// Tiling  One warp per row of w. A lane loads 8 weights and uses them for 4 rows of x; further rows go to neighbouring
//         blocks, which find the weights in L2. A row gets the same bits alone or in a batch.
// Bound   DRAM bandwidth: each weight is read once.
#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/reduce.cuh"

namespace stapes::cuda {
namespace {

constexpr int kWarps = 4;
constexpr int kThreads = kWarps * kWarpSize;
constexpr int kRows = 4;
constexpr int kPerLane = 8;

__global__ void __launch_bounds__(kThreads)
    matvec_f32_kernel(Matrix x, Matrix w, Epilogue epilogue, Matrix y, unsigned row_groups) {
  const int64_t first_row = blockIdx.x % row_groups * kRows;
  const int64_t n = blockIdx.x / row_groups * kWarps + warp_index();
  if (n >= w.rows) return;

  float sums[kRows] = {};
  for (int64_t k = lane_index() * kPerLane; k < w.cols; k += kWarpSize * kPerLane) {
    const Floats<kPerLane> weights = load_any<kPerLane>(w, n, k);
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      if (first_row + r < x.rows) sums[r] += dot(weights, load<kPerLane>(x, first_row + r, k));
    }
  }

  // Lane r finishes row r.
  Floats<1> own{};
#pragma unroll
  for (int r = 0; r < kRows; ++r) {
    const float sum = reduce_lanes<Sum>(sums[r]);
    if (lane_index() == r) own[0] = sum;
  }
  const int64_t row = first_row + lane_index();
  if (lane_index() < kRows && row < x.rows) finish(epilogue, own, y, row, n, y.cols);
}

}  // namespace

void matvec_f32(Stream stream, const Matrix& x, const Matrix& w, const Epilogue& epilogue, const Matrix& y) {
  const int64_t row_groups = ceil_div(x.rows, kRows);
  launch(stream, matvec_f32_kernel, {{row_groups * ceil_div(w.rows, kWarps)}, kThreads}, x, w, epilogue, y,
         static_cast<unsigned>(row_groups));
}

}  // namespace stapes::cuda
