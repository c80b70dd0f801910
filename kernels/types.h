// The plain types that kernels of every device take. They own nothing.
#pragma once

#include <cstddef>
#include <cstdint>

#ifdef __CUDACC__
#define STAPES_HOST_DEVICE __host__ __device__
#else
#define STAPES_HOST_DEVICE
#endif

namespace stapes {

enum class DType : uint8_t { f32, f16, bf16, i8, i32 };

STAPES_HOST_DEVICE constexpr size_t size_of(DType dtype) {
  if (dtype == DType::i8) return 1;
  return dtype == DType::f16 || dtype == DType::bf16 ? 2 : 4;
}

// The coarsest rounding of a product's operands; sums are f32. Below f32, int8 weights allow int8 activations too.
enum class Precision : uint8_t { f32, f16, bf16 };

// gelu is the exact erf form; gelu_tanh is GPT-2's approximation.
enum class Activation : uint8_t { none, gelu, gelu_tanh, relu, silu, sigmoid, tanh };

// A dense row-major matrix. An i8 element stands for data[r, c] * scales[r, c / group].
struct Matrix {
  void* data = nullptr;
  DType dtype = DType::f32;
  int64_t rows = 0;
  int64_t cols = 0;
  const uint16_t* scales = nullptr;  // f16, [rows, cols / group]
  int64_t group = 0;                 // 32, or cols for one scale per row

  STAPES_HOST_DEVICE int64_t size() const { return rows * cols; }
  STAPES_HOST_DEVICE size_t bytes() const { return static_cast<size_t>(size()) * size_of(dtype); }
  STAPES_HOST_DEVICE float* f32() const { return static_cast<float*>(data); }
  STAPES_HOST_DEVICE int32_t* i32() const { return static_cast<int32_t*>(data); }
};

// How packed rows divide into clips or sequences: segment s is rows offsets[s] to offsets[s + 1].
struct Segments {
  const int32_t* offsets = nullptr;  // [count + 1]
  int32_t count = 0;
  int32_t longest = 0;
};

// What a product does to each sum before it stores it: y = activation(sum + bias[col]) + residual[row, col].
struct Epilogue {
  const float* bias = nullptr;
  Activation activation = Activation::none;
  const float* residual = nullptr;
};

// Query head h reads key and value head h / (heads / kv_heads). Scores are scaled by 1 / sqrt(head_dim).
struct AttentionShape {
  int32_t heads = 0;
  int32_t kv_heads = 0;
  int32_t head_dim = 0;
  bool causal = false;

  STAPES_HOST_DEVICE int64_t query_width() const { return int64_t{heads} * head_dim; }
  STAPES_HOST_DEVICE int64_t key_width() const { return int64_t{kv_heads} * head_dim; }
};

// Queries, keys and values (or their gradients) as column ranges of wider rows.
struct Qkv {
  float* q = nullptr;
  float* k = nullptr;
  float* v = nullptr;
  int64_t q_stride = 0;
  int64_t kv_stride = 0;
};

// What WavLM adds to a scaled score: gates[query, head] * table[head, clamp(key - query, -reach, reach) + reach].
struct PositionBias {
  const float* gates = nullptr;  // [rows, heads]; null for no bias
  const float* table = nullptr;  // [heads, 2 * reach + 1]
  int32_t reach = 0;
};

struct AdamWSettings {
  float beta1 = 0.9F;
  float beta2 = 0.999F;
  float epsilon = 1e-8F;
  float weight_decay = 0;
  float max_norm = 1;  // gradients are scaled by min(1, max_norm / (norm + 1e-6)); 0 turns clipping off
};

}  // namespace stapes
