// flash_attention: softmax(q k^T / sqrt(head_dim)) v within each segment, without storing the scores.
//
// Shapes  Heads of up to 128, padded to a multiple of 32, in f16 (tensor cores) or f32. Causal, cross and grouped.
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

template <class T, int kDim>
__global__ void __launch_bounds__(kAttentionThreads<T>, kAttentionBlocks)
    flash_attention_kernel(AttentionInputs in, float* out, float* lse) {
  const AttentionShape shape = in.shape;
  const RowRange queries = rows_of(in.queries, blockIdx.z);
  const RowRange keys = rows_of(in.keys, blockIdx.z);
  const int first_query = static_cast<int>(blockIdx.x) * kOwnRows<T>;
  if (first_query >= queries.count) return;
  const int warp_query = first_query + warp_index() * kWarpRows;
  const int head = static_cast<int>(blockIdx.y);
  const int kv_head = head / (shape.heads / shape.kv_heads);
  const auto k = key_head<T, kDim>(in, keys, kv_head);
  const auto v = value_head<T, kDim>(in, keys, kv_head);
  const int end_key = shape.causal ? min(keys.count, first_query + kOwnRows<T>) : keys.count;
  const float scale = score_scale(shape) * kLog2E;

  auto& shared = shared_memory<Shared<T, kDim>>();
  Head<T, kDim>(in.q, queries, head).start_loading(shared.queries, first_query);
  k.start_loading(shared.keys, 0);
  ptx::commit_copies();

  RunningSoftmax softmax;
  Sums<kDim> mixed{};
  for (int first_key = 0; first_key < end_key; first_key += kKeys<T>) {
    ptx::wait_copies<0>();
    __syncthreads();  // the keys have landed, and the last values are used up
    v.start_loading(shared.values, first_key);
    ptx::commit_copies();
    Sums<kKeys<T>> scores = dot_rows<T>(shared.queries, shared.keys);

    ptx::wait_copies<0>();
    __syncthreads();  // the values have landed, and the keys are used up
    if (first_key + kKeys<T> < end_key) k.start_loading(shared.keys, first_key + kKeys<T>);
    ptx::commit_copies();

    for_each_sum(scores, [&](int j, int i) {
      const int visible = shape.causal ? min(end_key, warp_query + sum_row(i) + 1) : end_key;
      scores.at[j][i] = first_key + sum_col(j, i) < visible ? scores.at[j][i] * scale : -INFINITY;
    });
    softmax.absorb(scores, mixed);
    mix_rows<T>(mixed, scores, shared.values);
  }

  const int64_t first_row = queries.first + warp_query;
  const int rows = queries.count - warp_query;
  float inverse_sum[2];
#pragma unroll
  for (int r = 0; r < 2; ++r) {
    const float sum = reduce_lanes<Sum>(softmax.partial_sum[r], kLanesPerRow);
    inverse_sum[r] = 1 / sum;
    if (lane_index() % kLanesPerRow == 0 && sum_row(2 * r) < rows) {
      lse[(first_row + sum_row(2 * r)) * shape.heads + head] = softmax.largest[r] / kLog2E + logf(sum);
    }
  }
  for_each_sum(mixed, [&](int j, int i) { mixed.at[j][i] *= inverse_sum[i / 2]; });
  store_sums(mixed, out + first_row * shape.query_width() + head * shape.head_dim, shape.query_width(), rows,
             shape.head_dim);
}

}  // namespace

void flash_attention(Stream stream, const AttentionInputs& in, float* mixed, float* lse) {
  with_head_type(in, [&]<class T, int kDim>() {
    const Grid blocks = {ceil_div(in.queries.longest, kOwnRows<T>), in.shape.heads, in.queries.count};
    launch(stream, flash_attention_kernel<T, kDim>, {blocks, kAttentionThreads<T>, sizeof(Shared<T, kDim>)}, in, mixed,
           lse);
  });
}

}  // namespace stapes::cuda
