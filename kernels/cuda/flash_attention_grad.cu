// flash_attention_grad: the gradients of q, k and v, from weights p = exp(score - lse) that are computed again.
// With ds = p (d_mixed v^T - delta) / sqrt(head_dim):  dq = ds k,  dk = ds^T q,  dv = p^T d_mixed.
//
// Types   The scores are recomputed in the forward pass's f16: in bf16 a large score would no longer match its lse,
//         and p could be far above 1. Every product that carries a gradient is in bf16, for its range. Or all is f32.
// Tiling  Two kernels, so that every output has one owner and nothing needs atomics: one owns 64 queries and streams
//         the keys, the other owns 64 keys and streams the queries of every head in their group. The streamed tiles
//         are double-buffered. All three outputs are overwritten.
// Bound   Shared memory, as in the forward pass. Owning the outputs costs seven products in place of five.
#include "kernels/cuda/attention_tiles.cuh"

namespace stapes::cuda {
namespace {

template <class T>
using Gradient = std::conditional_t<kIsF32<T>, float, bf16>;

// Short enough for the sums of both dk and dv to stay in registers at 128 columns, and for f32 to fit in 64 KB.
template <class T, int kDim>
constexpr int kStreamedRows = kIsF32<T> ? 8 : (kDim < 128 ? 32 : 16);

template <class T, int kRows, int kDim>
struct QuerySide {
  Tile<T, kRows, kDim> queries;
  Tile<Gradient<T>, kRows, kDim> d_mixed;

  __device__ void start_loading(const AttentionInputs& in, const AttentionGradients& grads, RowRange rows, int head,
                                int first) {
    Head<T, kDim>(in.q, rows, head).start_loading(queries, first);
    Head<Gradient<T>, kDim>(grads.d_mixed, rows, head).start_loading(d_mixed, first);
    ptx::commit_copies();
  }
};

template <class T, int kRows, int kDim>
struct KeySide {
  Tile<T, kRows, kDim> keys;
  Tile<T, kRows, kDim> values;

  __device__ void start_loading(const AttentionInputs& in, RowRange rows, int kv_head, int first) {
    key_head<T, kDim>(in, rows, kv_head).start_loading(keys, first);
    value_head<T, kDim>(in, rows, kv_head).start_loading(values, first);
    ptx::commit_copies();
  }
};

template <template <class, int, int> class Own, template <class, int, int> class Streamed, class T, int kDim>
struct Shared {
  Own<T, kOwnRows<T>, kDim> own;
  Streamed<T, kStreamedRows<T, kDim>, kDim> streamed[2];
};

// The softmax's gradient for one head of one segment.
struct SoftmaxGradient {
  const AttentionShape& shape;
  const AttentionGradients& grads;
  RowRange queries;
  int key_count;
  int head;
  float scale;

  // Replaces a raw score by p, and the gradient of p by ds.
  __device__ void apply(int query, int key, float& score, float& gradient) const {
    const bool visible = query < queries.count && key < key_count && !(shape.causal && key > query);
    const int64_t at = (queries.first + min(query, queries.count - 1)) * shape.heads + head;
    const float p = exp2f(score * (scale * kLog2E) - __ldg(grads.lse + at) * kLog2E);
    score = visible ? p : 0;
    gradient = score * (gradient - __ldg(grads.delta + at)) * scale;
  }
};

template <class T, int kDim>
__global__ void __launch_bounds__(kAttentionThreads<T>, kAttentionBlocks)
    query_grad_kernel(AttentionInputs in, AttentionGradients grads) {
  constexpr int kStep = kStreamedRows<T, kDim>;
  const AttentionShape shape = in.shape;
  const QueryBlock<T> block(in);
  if (block.first_query >= block.queries.count) return;
  const SoftmaxGradient softmax = {shape, grads, block.queries, block.keys.count, block.head, score_scale(shape)};

  auto& shared = shared_memory<Shared<QuerySide, KeySide, T, kDim>>();
  shared.own.start_loading(in, grads, block.queries, block.head, block.first_query);
  shared.streamed[0].start_loading(in, block.keys, block.kv_head, 0);

  Sums<kDim> dq{};
  for (int first_key = 0, buffer = 0; first_key < block.end_key; first_key += kStep, buffer ^= 1) {
    ptx::wait_copies<0>();
    __syncthreads();  // this buffer has landed, and the other is used up
    if (first_key + kStep < block.end_key)
      shared.streamed[buffer ^ 1].start_loading(in, block.keys, block.kv_head, first_key + kStep);
    const auto& streamed = shared.streamed[buffer];

    Sums<kStep> p = dot_rows<T>(shared.own.queries, streamed.keys);
    Sums<kStep> ds = dot_rows<Gradient<T>>(shared.own.d_mixed, streamed.values);
    for_each_sum(p, [&](int j, int i) {
      softmax.apply(block.warp_query + sum_row(i), first_key + sum_col(j, i), p.at[j][i], ds.at[j][i]);
    });
    mix_rows<Gradient<T>>(dq, ds, streamed.keys);
  }

  const Qkv& out = grads.d_inputs;
  store_sums(dq, out.q + (block.queries.first + block.warp_query) * out.q_stride + block.head * shape.head_dim,
             out.q_stride, block.queries.count - block.warp_query, shape.head_dim);
}

// Works on the transposed scores, so that a warp's 16 rows are keys.
template <class T, int kDim>
__global__ void __launch_bounds__(kAttentionThreads<T>, kAttentionBlocks)
    key_grad_kernel(AttentionInputs in, AttentionGradients grads) {
  constexpr int kStep = kStreamedRows<T, kDim>;
  const AttentionShape shape = in.shape;
  const RowRange queries = rows_of(in.queries, blockIdx.z);
  const RowRange keys = rows_of(in.keys, blockIdx.z);
  const int first_key = static_cast<int>(blockIdx.x) * kOwnRows<T>;
  if (first_key >= keys.count) return;
  const int warp_key = first_key + warp_index() * kWarpRows;
  const int kv_head = static_cast<int>(blockIdx.y);
  const int group = shape.heads / shape.kv_heads;
  const int begin_query = shape.causal ? first_key : 0;
  const int steps = (queries.count - begin_query + kStep - 1) / kStep * group;
  const auto head_at = [&](int step) { return kv_head * group + step % group; };
  const auto query_at = [&](int step) { return begin_query + step / group * kStep; };
  const float scale = score_scale(shape);

  auto& shared = shared_memory<Shared<KeySide, QuerySide, T, kDim>>();
  const auto prefetch = [&](int step) {
    if (step < steps) shared.streamed[step % 2].start_loading(in, grads, queries, head_at(step), query_at(step));
  };
  if (steps > 0) shared.own.start_loading(in, keys, kv_head, first_key);
  prefetch(0);

  Sums<kDim> dk{};
  Sums<kDim> dv{};
  for (int step = 0; step < steps; ++step) {
    ptx::wait_copies<0>();
    __syncthreads();  // this buffer has landed, and the other is used up
    prefetch(step + 1);
    const auto& streamed = shared.streamed[step % 2];
    const SoftmaxGradient softmax = {shape, grads, queries, keys.count, head_at(step), scale};

    Sums<kStep> p = dot_rows<T>(shared.own.keys, streamed.queries);
    Sums<kStep> ds = dot_rows<Gradient<T>>(shared.own.values, streamed.d_mixed);
    for_each_sum(p, [&](int j, int i) {
      softmax.apply(query_at(step) + sum_col(j, i), warp_key + sum_row(i), p.at[j][i], ds.at[j][i]);
    });
    mix_rows<Gradient<T>>(dv, p, streamed.d_mixed);
    mix_rows<Gradient<T>>(dk, ds, streamed.queries);
  }

  const Qkv& out = grads.d_inputs;
  const int64_t offset = (keys.first + warp_key) * out.kv_stride + kv_head * shape.head_dim;
  store_sums(dk, out.k + offset, out.kv_stride, keys.count - warp_key, shape.head_dim);
  store_sums(dv, out.v + offset, out.kv_stride, keys.count - warp_key, shape.head_dim);
}

}  // namespace

void attention_delta(Stream stream, const Matrix& d_mixed, const Matrix& mixed, int head_dim, float* delta) {
  for_each(stream, mixed.size() / head_dim, [=] __device__(int64_t head) {
    float sum = 0;
    for (int i = 0; i < head_dim; i += 8) {
      const int64_t at = head * head_dim + i;
      sum += dot(load<8>(d_mixed.f32() + at, head_dim - i), load<8>(mixed.f32() + at, head_dim - i));
    }
    delta[head] = sum;
  });
}

void flash_attention_grad(Stream stream, const AttentionInputs& in, const AttentionGradients& gradients) {
  with_head_type(in, [&]<class T, int kDim>() {
    const Grid key_blocks = {ceil_div(in.keys.longest, kOwnRows<T>), in.shape.kv_heads, in.keys.count};
    launch(stream, query_grad_kernel<T, kDim>,
           {QueryBlock<T>::grid(in), kAttentionThreads<T>, sizeof(Shared<QuerySide, KeySide, T, kDim>)}, in, gradients);
    launch(stream, key_grad_kernel<T, kDim>,
           {key_blocks, kAttentionThreads<T>, sizeof(Shared<KeySide, QuerySide, T, kDim>)}, in, gradients);
  });
}

}  // namespace stapes::cuda
