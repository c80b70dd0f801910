// matvec_mma: y[r, n] = epilogue(sum_k w[n, k] x[r, k]) on tensor cores, the linear layer of a decode step.
//
// Shapes  x [rows, K] f32, w [N, K] f16, bf16 or i8 -> y [rows, N] f32. A row of w is a multiple of 64 bytes.
// Types   x is rounded to the weights' type; i8 weights become f16 with their scale applied. Sums are f32.
// Tiling  A block takes 16 rows of w as the left operand, and its 8 warps share out K. A sum does not care about the
//         order of k, so each lane loads 16 neighbouring bytes of w and the matching x straight into fragments, with
//         no trip through shared memory. A row gets the same bits alone or in a batch.
// Bound   DRAM bandwidth: each weight is read once for 16 rows of x, with 32 KB of loads in flight per block.
#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/tiles.cuh"

namespace stapes::cuda {
namespace {

constexpr int kWarps = 8;
constexpr int kThreads = kWarps * kWarpSize;
constexpr int kStepsInFlight = 4;
constexpr int kStepBytes = kLanesPerRow * 16;
constexpr int kMaxRows = 16;

struct PartialSums {
  float at[kWarps][kMaxRows][kWarpRows + 4];  // the padding keeps a warp's stores in different banks
};

// Sixteen bytes of weights, as pairs for the tensor cores.
template <class Weight>
struct WeightPiece {
  using Operand = Weight;
  Words<4> raw;

  __device__ void load(const Matrix& w, int64_t n, int k) { raw = load_aligned<Words<4>>(address_of<Weight>(w, n, k)); }
  __device__ uint32_t pair(int i) const { return raw[i]; }
};

template <>
struct WeightPiece<int8_t> {
  using Operand = f16;
  Words<4> raw;
  uint32_t scale_twice;

  __device__ void load(const Matrix& w, int64_t n, int k) {
    raw = load_aligned<Words<4>>(address_of<int8_t>(w, n, k));
    scale_twice = scale_of(w, n, k).bits * 0x10001U;
  }

  // The f16 with high byte 0x64 and low byte b is 1024 + b, so a byte shuffle and a subtraction convert two weights.
  __device__ uint32_t pair(int i) const {
    constexpr uint32_t kOffsetTwice = 0x64806480;  // 1024 + 128
    const uint32_t plus_128 = raw[i / 2] ^ 0x80808080U;
    const uint32_t shifted = __byte_perm(plus_128, 0x64646464, i % 2 == 0 ? 0x4140 : 0x4342);
    return ptx::multiply_f16x2(ptx::subtract_f16x2(shifted, kOffsetTwice), scale_twice);
  }
};

// Rows past the end of x or w repeat the last row, and their sums are dropped: loads stay free of branches.
template <class Weight, int kRows>
__global__ void __launch_bounds__(kThreads)
    matvec_mma_kernel(Matrix x, Matrix w, Epilogue epilogue, Matrix y, unsigned row_groups) {
  using Operand = WeightPiece<Weight>::Operand;
  constexpr int kPerLane = kPerCopy<Weight>;
  constexpr int kPerStep = kLanesPerRow * kPerLane;
  const int64_t first_row = blockIdx.x % row_groups * kRows;
  const int64_t first_n = blockIdx.x / row_groups * kWarpRows;
  const int64_t upper_n = min(first_n + sum_row(0), w.rows - 1);
  const int64_t lower_n = min(first_n + sum_row(2), w.rows - 1);
  const int steps = static_cast<int>(w.cols) / kPerStep;
  const int lane_k = lane_index() % kLanesPerRow * kPerLane;

  Sums<kRows> sums{};
  for (int first_step = warp_index(); first_step < steps; first_step += kWarps * kStepsInFlight) {
    WeightPiece<Weight> upper[kStepsInFlight];
    WeightPiece<Weight> lower[kStepsInFlight];
#pragma unroll
    for (int s = 0; s < kStepsInFlight; ++s) {
      const int k = min(first_step + s * kWarps, steps - 1) * kPerStep + lane_k;
      upper[s].load(w, upper_n, k);
      lower[s].load(w, lower_n, k);
    }
#pragma unroll
    for (int s = 0; s < kStepsInFlight; ++s) {
      const int step = first_step + s * kWarps;
      if (step >= steps) break;
#pragma unroll
      for (int j = 0; j < kRows / 8; ++j) {
        const int64_t row = min(first_row + j * 8 + sum_row(0), x.rows - 1);
        const auto inputs = pack<Operand>(load_aligned<Floats<kPerLane>>(address_of(x, row, step * kPerStep + lane_k)));
#pragma unroll
        for (int i = 0; i < kPerLane / 2; i += 2) {
          const Fragment<Operand> a = {
              {upper[s].pair(i), lower[s].pair(i), upper[s].pair(i + 1), lower[s].pair(i + 1)}};
          mma(sums.at[j], a, inputs[i], inputs[i + 1]);
        }
      }
    }
  }

  auto& partial = shared_memory<PartialSums>();
#pragma unroll
  for (int j = 0; j < kRows / 8; ++j) {
#pragma unroll
    for (int i = 0; i < 4; ++i) partial.at[warp_index()][sum_col(j, i)][sum_row(i)] = sums.at[j][i];
  }
  __syncthreads();

  const int row = thread_index() / kWarpRows;
  const int n = thread_index() % kWarpRows;
  if (row >= kRows || first_row + row >= x.rows || first_n + n >= w.rows) return;
  Floats<1> total{};
#pragma unroll
  for (int warp = 0; warp < kWarps; ++warp) total[0] += partial.at[warp][row][n];
  finish(epilogue, total, y, first_row + row, first_n + n, y.cols);
}

template <class Weight>
void launch_matvec(Stream stream, const Matrix& x, const Matrix& w, const Epilogue& epilogue, const Matrix& y) {
  const int64_t row_groups = ceil_div(x.rows, kMaxRows);
  launch(stream, x.rows <= 8 ? matvec_mma_kernel<Weight, 8> : matvec_mma_kernel<Weight, kMaxRows>,
         {{row_groups * ceil_div(w.rows, kWarpRows)}, kThreads, sizeof(PartialSums)}, x, w, epilogue, y,
         static_cast<unsigned>(row_groups));
}

}  // namespace

bool matvec_mma_accepts(const Matrix& x, const Matrix& w) {
  return w.dtype != DType::f32 && w.cols * size_of(w.dtype) % kStepBytes == 0 && has_aligned_rows(w) &&
         has_aligned_rows(x);
}

void matvec_mma(Stream stream, const Matrix& x, const Matrix& w, const Epilogue& epilogue, const Matrix& y) {
  if (w.dtype == DType::f16) return launch_matvec<f16>(stream, x, w, epilogue, y);
  if (w.dtype == DType::bf16) return launch_matvec<bf16>(stream, x, w, epilogue, y);
  launch_matvec<int8_t>(stream, x, w, epilogue, y);
}

}  // namespace stapes::cuda
