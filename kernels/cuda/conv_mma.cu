// conv_mma: the feature extractor's convolutions and the positional one, as an implicit product on tensor cores.
//
// Shapes  x and w in f16 or bf16 -> y f32, with a multiple of 8 input channels in a group, so that no 16-byte copy
//         straddles two taps.
// Tiling  A block of 8 warps computes 128 frames by 128 channels, or by 64 for narrow groups. Three stages of 32 steps
//         of the sum are in flight, in 60 KB: that fits sm_75, and lets two blocks share a multiprocessor from sm_80.
// Bound   The tensor cores: a block does 64 FLOPs for each byte that it reads from L2.
#include "kernels/cuda/conv_tile.cuh"
#include "kernels/cuda/tiles.cuh"

namespace stapes::cuda {
namespace {

constexpr int kRows = 128;
constexpr int kDepth = 32;
constexpr int kStages = 3;
constexpr int kWarpsDown = 4;
constexpr int kWarpsAcross = 2;
constexpr int kWarps = kWarpsDown * kWarpsAcross;
constexpr int kThreads = kWarps * kWarpSize;
constexpr int kStrips = kRows / kWarpsDown / kWarpRows;  // of 16 rows, for each warp

template <class Half, int kCols>
struct Stage {
  Tile<Half, kRows, kDepth> windows;
  Tile<Half, kCols, kDepth> weights;
};

template <class Half, int kCols>
union Shared {
  Stage<Half, kCols> stages[kStages];
  Tile<float, kWarpRows, kCols / kWarpsAcross> results[kWarps];
};

template <class Half, int kCols>
__device__ void start_loading(Stage<Half, kCols>& stage, const ConvTile<kRows, kCols>& tile, int first_k,
                              const void* any_address) {
  constexpr int kCopiesPerRow = kDepth / kPerCopy<Half>;
  constexpr int kRowsPerPass = kThreads / kCopiesPerRow;
  const int own_row = thread_index() / kCopiesPerRow;
  const int k = thread_index() % kCopiesPerRow * kPerCopy<Half>;
  const auto copy = [&](Half* to, const Half* from) { ptx::copy_async(to, from ? from : any_address, from); };
#pragma unroll
  for (int row = 0; row < kRows; row += kRowsPerPass) {
    copy(&stage.windows.at[row + own_row][k], tile.template window<Half>(row + own_row, first_k + k));
  }
#pragma unroll
  for (int col = 0; col < kCols; col += kRowsPerPass) {
    copy(&stage.weights.at[col + own_row][k], tile.template weight<Half>(col + own_row, first_k + k));
  }
}

// Goes through shared memory, so that a lane finishes four neighbours at a time in a loop that need not be unrolled.
template <int kCols, int kWarpCols>
__device__ void write_strip(const ConvTile<kRows, kCols>& tile, const Sums<kWarpCols>& sums,
                            Tile<float, kWarpRows, kWarpCols>& results, int first_row, int first_col) {
#pragma unroll
  for (int j = 0; j < kWarpCols / 8; ++j) {
#pragma unroll
    for (int i = 0; i < 4; ++i) results.at[sum_row(i)][sum_col(j, i)] = sums.at[j][i];
  }
  __syncwarp();
#pragma unroll 1
  for (int at = lane_index() * 4; at < kWarpRows * kWarpCols; at += kWarpSize * 4) {
    const int row = at / kWarpCols;
    const int col = at % kWarpCols;
    tile.write(first_row + row, first_col + col, load_aligned<Floats<4>>(&results.at[row][col]));
  }
  __syncwarp();
}

template <class Half, int kCols>
__global__ void __launch_bounds__(kThreads) conv_mma_kernel(const __grid_constant__ Convolution conv) {
  constexpr int kWarpCols = kCols / kWarpsAcross;
  const ConvTile<kRows, kCols> tile(conv);
  if (tile.is_empty()) return;
  auto& shared = shared_memory<Shared<Half, kCols>>();
  const int first_row = warp_index() / kWarpsAcross * kStrips * kWarpRows;
  const int first_col = warp_index() % kWarpsAcross * kWarpCols;
  const int steps = (tile.depth() + kDepth - 1) / kDepth;

  // Past the end it commits an empty group, which keeps the count that wait_copies relies on.
  const auto prefetch = [&](int step) {
    if (step < steps) start_loading(shared.stages[step % kStages], tile, step * kDepth, conv.w.data);
    ptx::commit_copies();
  };
  for (int step = 0; step < kStages - 1; ++step) prefetch(step);

  Sums<kWarpCols> sums[kStrips] = {};
  for (int step = 0; step < steps; ++step) {
    ptx::wait_copies<kStages - 2>();
    __syncthreads();  // this step's stage has landed, and every warp has left the one before
    prefetch(step + kStages - 1);
    const Stage<Half, kCols>& stage = shared.stages[step % kStages];
#pragma unroll
    for (int k = 0; k < kDepth; k += 16) {
      Fragment<Half> windows[kStrips];
#pragma unroll
      for (int s = 0; s < kStrips; ++s) windows[s] = left_fragment(stage.windows, first_row + s * kWarpRows, k);
#pragma unroll
      for (int n = 0; n < kWarpCols; n += 16) {
        const Fragment<Half> weights = right_fragment_nk(stage.weights, first_col + n, k);
#pragma unroll
        for (int s = 0; s < kStrips; ++s) mma(sums[s], n, windows[s], weights);
      }
    }
  }

  __syncthreads();  // the results take the stages' place
#pragma unroll
  for (int s = 0; s < kStrips; ++s) {
    write_strip(tile, sums[s], shared.results[warp_index()], first_row + s * kWarpRows, first_col);
  }
}

template <class Half, int kCols>
void launch_tiles(Stream stream, const Convolution& conv) {
  launch(stream, conv_mma_kernel<Half, kCols>,
         {ConvTile<kRows, kCols>::grid(conv), kThreads, sizeof(Shared<Half, kCols>)}, conv);
}

template <class Half>
void launch_conv(Stream stream, const Convolution& conv) {
  if (conv.outputs_per_group() <= 64) return launch_tiles<Half, 64>(stream, conv);
  launch_tiles<Half, 128>(stream, conv);
}

}  // namespace

bool conv_mma_accepts(const Convolution& conv) { return conv.inputs_per_group() % kPerCopy<f16> == 0; }

void conv_mma(Stream stream, const Convolution& conv) {
  if (conv.x.dtype == DType::f16) return launch_conv<f16>(stream, conv);
  launch_conv<bf16>(stream, conv);
}

}  // namespace stapes::cuda
