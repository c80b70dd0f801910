// cached_attention: one query against the cache rows that its slots name, the attention of a decode step.
//
// Shapes  q [rows, >= heads * head_dim] f32, cache [capacity, k | v] f16 or f32 -> y f32. Heads of up to 128.
// Tiling  One block per row and head. A team of lanes, 8 elements each, spans a head; the teams share out the keys,
//         each with a softmax of its own, and are merged at the end. All arithmetic is f32.
// Bound   Latency at short contexts: a slot, then its key and value together. DRAM bandwidth at long ones.
#include "kernels/cuda/reduce.cuh"
#include "kernels/cuda/vectors.cuh"

namespace stapes::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kPerLane = 8;
constexpr int kKeysInFlight = 2;

struct Shared {
  Floats<kPerLane> mixed[kThreads];
  BlockReducer reducer;
};

template <class T>
__global__ void __launch_bounds__(kThreads)
    cached_attention_kernel(AttentionShape shape, int team_size, Matrix q, Matrix cache, const int32_t* slots,
                            const int32_t* spans, Matrix y) {
  const int64_t row = blockIdx.x;
  const int head = static_cast<int>(blockIdx.y);
  const int teams = kThreads / team_size;
  const int team = thread_index() / team_size;
  const int col = thread_index() % team_size * kPerLane;
  const int available = shape.head_dim - col;
  const int key_col = head / (shape.heads / shape.kv_heads) * shape.head_dim + col;
  const int32_t* own_slots = slots + spans[2 * row];
  const int length = spans[2 * row + 1];
  const Floats<kPerLane> query = load<kPerLane>(address_of(q, row, head * shape.head_dim + col), available) *
                                 (1 / sqrtf(static_cast<float>(shape.head_dim)));

  float largest = -INFINITY;
  float sum = 0;
  Floats<kPerLane> mixed{};
  for (int first = 0; first < length; first += teams * kKeysInFlight) {
    Floats<kPerLane> keys[kKeysInFlight];
    Floats<kPerLane> values[kKeysInFlight];
#pragma unroll
    for (int i = 0; i < kKeysInFlight; ++i) {
      const T* key = address_of<T>(cache, own_slots[min(first + i * teams + team, length - 1)], key_col);
      keys[i] = load<kPerLane>(key, available);
      values[i] = load<kPerLane>(key + shape.key_width(), available);
    }
#pragma unroll
    for (int i = 0; i < kKeysInFlight; ++i) {
      const float score = reduce_lanes<Sum>(dot(query, keys[i]), team_size);
      if (first + i * teams + team >= length) continue;
      const float fresh = fmaxf(largest, score);
      const float decay = expf(largest - fresh);
      const float weight = expf(score - fresh);
      largest = fresh;
      sum = sum * decay + weight;
      mixed = mixed * decay + values[i] * weight;
    }
  }

  auto& shared = shared_memory<Shared>();
  const float decay = expf(largest - shared.reducer.max(largest));
  const float total = shared.reducer.sum(col == 0 ? sum * decay : 0);
  shared.mixed[thread_index()] = mixed * (decay / total);
  __syncthreads();
  if (thread_index() >= shape.head_dim) return;
  float result = 0;
  for (int t = 0; t < teams; ++t) {
    result += shared.mixed[t * team_size + thread_index() / kPerLane][thread_index() % kPerLane];
  }
  *address_of(y, row, head * shape.head_dim + thread_index()) = result;
}

}  // namespace

void cached_attention(Stream stream, const AttentionShape& shape, const Matrix& q, const Matrix& cache,
                      const int32_t* slots, const int32_t* spans, const Matrix& y) {
  int team_size = 1;
  while (team_size * kPerLane < shape.head_dim) team_size *= 2;
  launch(stream, cache.dtype == DType::f16 ? cached_attention_kernel<f16> : cached_attention_kernel<float>,
         {{y.rows, shape.heads}, kThreads, sizeof(Shared)}, shape, team_size, q, cache, slots, spans, y);
}

}  // namespace stapes::cuda
