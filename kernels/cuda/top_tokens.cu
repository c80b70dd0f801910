// top_tokens: the k largest logits of each row in order of id, for any k, and the row's log-sum-exp.
//
// Tiling  One block per row. A radix search finds the k-th largest value a byte at a time, from histograms in shared
//         memory (integer atomics, so the order does not matter). Then each warp writes the winners of its own stretch
//         of ids. Nothing is sorted, so k = 1 and the whole vocabulary take the same passes.
// Bound   One multiprocessor's path to the cache, which holds the row after the first of nine passes.
#include "kernels/cuda/reduce.cuh"
#include "kernels/cuda/vectors.cuh"

namespace stapes::cuda {
namespace {

constexpr int kDigitBits = 8;
constexpr int kDigits = 1 << kDigitBits;
constexpr int kMaxWarps = kMaxThreads / kWarpSize;

// The winners are all the keys above `key`, and the first `ties` that equal it.
struct Cut {
  uint32_t key;
  int ties;
};

struct Shared {
  BlockReducer reducer;
  uint32_t warp_largest[kMaxWarps];
  int histogram[kDigits];
  Cut cut;
  int warp_above[kMaxWarps];
  int warp_ties[kMaxWarps];
};

// An integer that orders as the float does. Adding zero turns -0 into 0, so that they tie.
__device__ uint32_t key_of(float value) {
  const uint32_t bits = __float_as_uint(value + 0.0F);
  return bits >> 31 ? ~bits : bits | 0x80000000U;
}

// A key that at least k others reach: the least of the warps' maxima. For a search's small k it excludes nearly the
// whole row, whose atomics would otherwise queue up on the few bins of the common exponents.
__device__ uint32_t lower_bound(Shared& shared, const float* row, int count, int k) {
  if (k > warp_count()) return 0;
  uint32_t largest = 0;
#pragma unroll 8
  for (int i = thread_index(); i < count; i += thread_count()) largest = max(largest, key_of(row[i]));
  largest = reduce_lanes<Max>(largest);
  if (lane_index() == 0) shared.warp_largest[warp_index()] = largest;
  __syncthreads();
  for (int warp = 0; warp < warp_count(); ++warp) largest = min(largest, shared.warp_largest[warp]);
  return largest;
}

__device__ Cut find_cut(Shared& shared, const float* row, int count, int k) {
  const uint32_t bound = lower_bound(shared, row, count, k);
  Cut cut = {0, k};
  uint32_t known_bits = 0;
  for (int shift = 32 - kDigitBits; shift >= 0; shift -= kDigitBits) {
    for (int digit = thread_index(); digit < kDigits; digit += thread_count()) shared.histogram[digit] = 0;
    __syncthreads();
#pragma unroll 8
    for (int i = thread_index(); i < count; i += thread_count()) {
      const uint32_t key = key_of(__ldg(row + i));
      if (key >= bound && (key & known_bits) == cut.key) atomicAdd(&shared.histogram[(key >> shift) % kDigits], 1);
    }
    __syncthreads();
    for (int digit = thread_index(); digit < kDigits; digit += thread_count()) {
      if (shared.histogram[digit] == 0) continue;
      int above = 0;
      for (int higher = digit + 1; higher < kDigits; ++higher) above += shared.histogram[higher];
      if (above < cut.ties && cut.ties <= above + shared.histogram[digit]) {
        shared.cut = {cut.key | static_cast<uint32_t>(digit) << shift, cut.ties - above};
      }
    }
    __syncthreads();
    cut = shared.cut;
    known_bits |= uint32_t{kDigits - 1} << shift;
  }
  return cut;
}

__global__ void __launch_bounds__(kMaxThreads)
    top_tokens_kernel(Matrix logits, Segments candidates, int32_t* ids, float* values, float* lse) {
  auto& shared = shared_memory<Shared>();
  const float* row = address_of(logits, blockIdx.x, 0);
  const int count = static_cast<int>(logits.cols);
  const RowRange out = rows_of(candidates, blockIdx.x);

  const float normalizer = log_sum_exp(shared.reducer, row, count);
  if (thread_index() == 0) lse[blockIdx.x] = normalizer;
  const Cut cut = find_cut(shared, row, count, out.count);

  const int stretch = (count + warp_count() - 1) / warp_count();
  const int begin = warp_index() * stretch;
  const int end = min(begin + stretch, count);
  int above = 0;
  int ties = 0;
#pragma unroll 8
  for (int id = begin + lane_index(); id < end; id += kWarpSize) {
    above += key_of(row[id]) > cut.key;
    ties += key_of(row[id]) == cut.key;
  }
  above = reduce_lanes<Sum>(above);
  ties = reduce_lanes<Sum>(ties);
  if (lane_index() == 0) {
    shared.warp_above[warp_index()] = above;
    shared.warp_ties[warp_index()] = ties;
  }
  __syncthreads();
  if (above + ties == 0) return;

  // From here on they count what comes before this step's ids, which gives each winner its place.
  above = reduce_lanes<Sum>(lane_index() < warp_index() ? shared.warp_above[lane_index()] : 0);
  ties = reduce_lanes<Sum>(lane_index() < warp_index() ? shared.warp_ties[lane_index()] : 0);
  const unsigned earlier_lanes = (1U << lane_index()) - 1;
  for (int first = begin; first < end; first += kWarpSize) {
    const int id = first + lane_index();
    const float value = id < end ? __ldg(row + id) : 0;
    const bool is_above = id < end && key_of(value) > cut.key;
    const bool is_tie = id < end && key_of(value) == cut.key;
    const unsigned lanes_above = __ballot_sync(kAllLanes, is_above);
    const unsigned lanes_tied = __ballot_sync(kAllLanes, is_tie);
    const int earlier_ties = ties + __popc(lanes_tied & earlier_lanes);
    if (is_above || (is_tie && earlier_ties < cut.ties)) {
      const int64_t place = out.first + above + __popc(lanes_above & earlier_lanes) + min(earlier_ties, cut.ties);
      ids[place] = id;
      values[place] = value;
    }
    above += __popc(lanes_above);
    ties += __popc(lanes_tied);
  }
}

}  // namespace

void top_tokens(Stream stream, const Matrix& logits, Segments candidates, int32_t* ids, float* values, float* lse) {
  launch(stream, top_tokens_kernel, {{logits.rows}, threads_for(logits.cols, 8), sizeof(Shared)}, logits, candidates,
         ids, values, lse);
}

}  // namespace stapes::cuda
