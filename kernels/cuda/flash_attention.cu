// flash_attention: softmax(q k^T / sqrt(head_dim)) v within each segment, without storing the scores.
//
// Shapes  Heads of up to 128, padded to a multiple of 32, in f16 (tensor cores) or f32. Causal, cross and grouped.
//         WavLM's gated position bias is added as each score is made, from a table that stays in L1.
// Tiling  A block owns 64 queries of one head and streams the keys past them, 64 at a time (32 and 16 in f32), keeping
//         a running maximum and sum for each query. The values load while the scores are computed, and the next keys
//         while the values are mixed. Softmax is in f32; its weights, at most 1, are safe in f16.
// Bound   Shared memory: each fragment of keys or values that a warp reads feeds two mma.
#include "kernels/cuda/attention_tiles.cuh"

namespace stapes::cuda {
namespace {

template <class T>
constexpr int kKeys = kIsF32<T> ? 16 : 64;

template <class T, int kDim>
struct Shared {
  Tile<T, kOwnRows<T>, kDim> queries;
  Tile<T, kKeys<T>, kDim> keys;
  Tile<T, kKeys<T>, kDim> values;
};

// The softmax so far of the two rows that a lane has a part in.
struct RunningSoftmax {
  float largest[2] = {-INFINITY, -INFINITY};
  float partial_sum[2] = {};  // over this lane's columns only

  // Turns scores into weights relative to the new maximum, and rescales what was mixed under the old one.
  // Every row sees a key in the first tile, so its maximum is finite from then on.
  template <int kCols, int kDim>
  __device__ void absorb(Sums<kCols>& scores, Sums<kDim>& mixed) {
    float fresh[2] = {largest[0], largest[1]};
    for_each_sum(scores, [&](int j, int i) { fresh[i / 2] = fmaxf(fresh[i / 2], scores.at[j][i]); });
    float decay[2];
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      fresh[r] = reduce_lanes<Max>(fresh[r], kLanesPerRow);
      decay[r] = exp2f(largest[r] - fresh[r]);
      largest[r] = fresh[r];
      partial_sum[r] *= decay[r];
    }
    for_each_sum(mixed, [&](int j, int i) { mixed.at[j][i] *= decay[i / 2]; });
    for_each_sum(scores, [&](int j, int i) {
      scores.at[j][i] = exp2f(scores.at[j][i] - largest[i / 2]);
      partial_sum[i / 2] += scores.at[j][i];
    });
  }
};

// A lane's second row is 8 queries after its first, so it has the distances that the first had 8 keys earlier.
template <class T, int kCols>
__device__ void add_position_bias(Sums<kCols>& scores, const PositionBias& bias, const QueryBlock<T>& block, int heads,
                                  int first_key) {
  const float* middle = bias.table + block.head * (2 * bias.reach + 1) + bias.reach;
  const auto bias_at = [&](int distance) { return __ldg(middle + max(-bias.reach, min(distance, bias.reach))); };
  const auto gate_of = [&](int i) {
    const int query = min(block.warp_query + sum_row(i), block.queries.count - 1);
    return __ldg(bias.gates + (block.queries.first + query) * heads + block.head) * kLog2E;
  };
  const float gates[2] = {gate_of(0), gate_of(2)};
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    const int distance = first_key + sum_col(0, i) - block.warp_query - sum_row(0);
    float earlier = bias_at(distance - 8);
#pragma unroll
    for (int j = 0; j < Sums<kCols>::kBlocks; ++j) {
      scores.at[j][i + 2] += gates[1] * earlier;
      earlier = bias_at(distance + 8 * j);
      scores.at[j][i] += gates[0] * earlier;
    }
  }
}

template <class T, int kDim>
__global__ void __launch_bounds__(kAttentionThreads<T>, kAttentionBlocks)
    flash_attention_kernel(AttentionInputs in, PositionBias bias, float* out, float* lse) {
  const AttentionShape shape = in.shape;
  const QueryBlock<T> block(in);
  if (block.first_query >= block.queries.count) return;
  const auto k = key_head<T, kDim>(in, block.keys, block.kv_head);
  const auto v = value_head<T, kDim>(in, block.keys, block.kv_head);
  const float scale = score_scale(shape) * kLog2E;

  auto& shared = shared_memory<Shared<T, kDim>>();
  Head<T, kDim>(in.q, block.queries, block.head).start_loading(shared.queries, block.first_query);
  k.start_loading(shared.keys, 0);
  ptx::commit_copies();

  RunningSoftmax softmax;
  Sums<kDim> mixed{};
  for (int first_key = 0; first_key < block.end_key; first_key += kKeys<T>) {
    ptx::wait_copies<0>();
    __syncthreads();  // the keys have landed, and the last values are used up
    v.start_loading(shared.values, first_key);
    ptx::commit_copies();
    Sums<kKeys<T>> scores = dot_rows<T>(shared.queries, shared.keys);

    ptx::wait_copies<0>();
    __syncthreads();  // the values have landed, and the keys are used up
    if (first_key + kKeys<T> < block.end_key) k.start_loading(shared.keys, first_key + kKeys<T>);
    ptx::commit_copies();

    for_each_sum(scores, [&](int j, int i) { scores.at[j][i] *= scale; });
    if (bias.gates) add_position_bias(scores, bias, block, shape.heads, first_key);
    for_each_sum(scores, [&](int j, int i) {
      const int visible = shape.causal ? min(block.end_key, block.warp_query + sum_row(i) + 1) : block.end_key;
      if (first_key + sum_col(j, i) >= visible) scores.at[j][i] = -INFINITY;
    });
    softmax.absorb(scores, mixed);
    mix_rows<T>(mixed, scores, shared.values);
  }

  const int64_t first_row = block.queries.first + block.warp_query;
  const int rows = block.queries.count - block.warp_query;
  float inverse_sum[2];
#pragma unroll
  for (int r = 0; r < 2; ++r) {
    const float sum = reduce_lanes<Sum>(softmax.partial_sum[r], kLanesPerRow);
    inverse_sum[r] = 1 / sum;
    if (lane_index() % kLanesPerRow == 0 && sum_row(2 * r) < rows) {
      lse[(first_row + sum_row(2 * r)) * shape.heads + block.head] = softmax.largest[r] / kLog2E + logf(sum);
    }
  }
  for_each_sum(mixed, [&](int j, int i) { mixed.at[j][i] *= inverse_sum[i / 2]; });
  store_sums(mixed, out + first_row * shape.query_width() + block.head * shape.head_dim, shape.query_width(), rows,
             shape.head_dim);
}

}  // namespace

void flash_attention(Stream stream, const AttentionInputs& in, const PositionBias& bias, float* mixed, float* lse) {
  with_head_type(in, [&]<class T, int kDim>() {
    launch(stream, flash_attention_kernel<T, kDim>,
           {QueryBlock<T>::grid(in), kAttentionThreads<T>, sizeof(Shared<T, kDim>)}, in, bias, mixed, lse);
  });
}

}  // namespace stapes::cuda
