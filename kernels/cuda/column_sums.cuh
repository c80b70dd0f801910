// Sums down the columns of each segment, of a term that the caller computes on the fly.
//
// Tiling  A block sums 128 columns of a run of 256 rows; a second launch sums the runs. Runs count from the segment's
//         start, so a clip gets the same bits alone or in a batch.
// Bound   DRAM bandwidth.
#pragma once

#include "kernels/cuda/vectors.cuh"

namespace stapes::cuda {

constexpr int kRowsPerRun = 256;
constexpr int kColumnWarps = 8;
constexpr int kColumnThreads = kColumnWarps * kWarpSize;

// The rows to sum. With no offsets, the segments all have `longest` rows.
inline Segments as_one_segment(const Matrix& x) { return {.count = 1, .longest = static_cast<int32_t>(x.rows)}; }

inline int64_t sum_columns_scratch(Segments segments, int64_t cols) {
  return segments.count * ceil_div(segments.longest, kRowsPerRun) * cols;
}

// The term of a plain sum.
struct Elements {
  Matrix x;

  __device__ Floats<4> operator()(int /*segment*/, int64_t row, int64_t col) const { return load<4>(x, row, col); }
};

// Writes one row of `sums` for each run of each segment.
template <class Term>
__global__ void __launch_bounds__(kColumnThreads)
    sum_runs_kernel(Term term, Segments segments, int run_rows, Matrix sums) {
  const int segment = static_cast<int>(blockIdx.z);
  const RowRange rows =
      segments.offsets ? rows_of(segments, segment) : RowRange{int64_t{segment} * segments.longest, segments.longest};
  const int first = static_cast<int>(blockIdx.x) * run_rows;
  const int end = min(first + run_rows, rows.count);
  const int64_t col = (int64_t{blockIdx.y} * kWarpSize + lane_index()) * 4;

  Floats<4> sum{};
#pragma unroll 4
  for (int row = first + warp_index(); row < end; row += kColumnWarps) sum = sum + term(segment, rows.first + row, col);

  auto& partial = shared_memory<Floats<4>[kColumnWarps][kWarpSize]>();
  partial[warp_index()][lane_index()] = sum;
  __syncthreads();
  if (warp_index() > 0) return;
  for (int warp = 1; warp < kColumnWarps; ++warp) sum = sum + partial[warp][lane_index()];
  store(sums, int64_t{segment} * gridDim.x + blockIdx.x, col, sum);
}

template <class Term>
void sum_runs(Stream stream, const Term& term, Segments segments, int run_rows, const Matrix& sums) {
  const Grid blocks = {sums.rows / segments.count, ceil_div(sums.cols, 4 * kWarpSize), segments.count};
  launch(stream, sum_runs_kernel<Term>, {blocks, kColumnThreads, kColumnThreads * sizeof(Floats<4>)}, term, segments,
         run_rows, sums);
}

// sums[segment, col .. col + 4] = the sum of term(segment, row, col) over the segment's rows.
template <class Term>
void sum_columns(Stream stream, const Term& term, Segments segments, float* scratch, const Matrix& sums) {
  const auto runs = static_cast<int32_t>(ceil_div(segments.longest, kRowsPerRun));
  if (runs <= 1) return sum_runs(stream, term, segments, kRowsPerRun, sums);
  const Matrix partial = {scratch, DType::f32, int64_t{segments.count} * runs, sums.cols};
  sum_runs(stream, term, segments, kRowsPerRun, partial);
  sum_runs(stream, Elements{partial}, {.count = segments.count, .longest = runs}, runs, sums);
}

}  // namespace stapes::cuda
