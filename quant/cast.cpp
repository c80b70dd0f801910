#include "quant/cast.h"

#include <algorithm>
#include <cassert>

#include "kernels/half.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace stapes {
namespace {

// Compilers vectorize every loop here but the two for f16. These return how many values they converted.
#ifdef __x86_64__
__attribute__((target("f16c"))) size_t widen_f16c(const uint16_t* from, std::span<float> values) {
  size_t i = 0;
  for (; i + 8 <= values.size(); i += 8) {
    _mm256_storeu_ps(&values[i], _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from + i))));
  }
  return i;
}

__attribute__((target("f16c"))) size_t narrow_f16c(std::span<const float> values, uint16_t* to) {
  size_t i = 0;
  for (; i + 8 <= values.size(); i += 8) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to + i),
                     _mm256_cvtps_ph(_mm256_loadu_ps(&values[i]), _MM_FROUND_TO_NEAREST_INT));
  }
  return i;
}

// Every processor with AVX2 has F16C, which not every compiler can ask about.
size_t widen_vectors(const uint16_t* from, std::span<float> values) {
  return __builtin_cpu_supports("avx2") ? widen_f16c(from, values) : 0;
}
size_t narrow_vectors(std::span<const float> values, uint16_t* to) {
  return __builtin_cpu_supports("avx2") ? narrow_f16c(values, to) : 0;
}
#else
size_t widen_vectors(const uint16_t* /*from*/, std::span<float> /*values*/) { return 0; }
size_t narrow_vectors(std::span<const float> /*values*/, uint16_t* /*to*/) { return 0; }
#endif

}  // namespace

void widen(const void* from, DType dtype, std::span<float> values) {
  const auto* halves = static_cast<const uint16_t*>(from);
  if (dtype == DType::f16) {
    for (size_t i = widen_vectors(halves, values); i < values.size(); ++i) values[i] = f16_to_f32(halves[i]);
  } else if (dtype == DType::bf16) {
    for (size_t i = 0; i < values.size(); ++i) values[i] = bf16_to_f32(halves[i]);
  } else {
    assert(dtype == DType::f32);
    std::copy_n(static_cast<const float*>(from), values.size(), values.begin());
  }
}

void narrow(std::span<const float> values, DType dtype, void* to) {
  auto* halves = static_cast<uint16_t*>(to);
  if (dtype == DType::f16) {
    for (size_t i = narrow_vectors(values, halves); i < values.size(); ++i) halves[i] = f32_to_f16(values[i]);
  } else if (dtype == DType::bf16) {
    for (size_t i = 0; i < values.size(); ++i) halves[i] = f32_to_bf16(values[i]);
  } else {
    assert(dtype == DType::f32);
    std::ranges::copy(values, static_cast<float*>(to));
  }
}

float largest_magnitude(std::span<const float> values) {
  // Without their signs, floats order as their bits do, with NaN above infinity.
  int32_t largest = 0;
  for (const float value : values) largest = std::max(largest, std::bit_cast<int32_t>(value) & 0x7FFFFFFF);
  return std::bit_cast<float>(largest);
}

}  // namespace stapes
