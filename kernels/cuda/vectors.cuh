// Short vectors in registers, and moving them to and from memory of any element type.
//
// load and store use wide accesses where the address and the row's end allow, and single elements elsewhere, so one
// kernel serves both the models' aligned shapes and every other.
#pragma once

#include <cstring>
#include <type_traits>

#include "kernels/cuda/launch.cuh"

namespace stapes::cuda {

struct f16 {
  uint16_t bits;
};
struct bf16 {
  uint16_t bits;
};

__device__ inline float widen(float x) { return x; }
__device__ inline float widen(int8_t x) { return x; }
__device__ inline float widen(f16 x) { return ptx::widen_f16(x.bits); }
__device__ inline float widen(bf16 x) { return __uint_as_float(uint32_t{x.bits} << 16); }

template <class Half>
__device__ uint32_t pack(float first, float second) {
  return std::is_same_v<Half, f16> ? ptx::pack_f16(first, second) : ptx::pack_bf16(first, second);
}

template <class T>
__device__ T narrow(float x) {
  if constexpr (std::is_same_v<T, float>) {
    return x;
  } else {
    return {static_cast<uint16_t>(pack<T>(x, 0))};
  }
}

template <class T, int kCount>
struct alignas(sizeof(T) * kCount < 16 ? sizeof(T) * kCount : 16) Vector {
  T at[kCount];

  __device__ T& operator[](int i) { return at[i]; }
  __device__ const T& operator[](int i) const { return at[i]; }
};

template <int kCount>
using Floats = Vector<float, kCount>;
template <int kCount>
using Words = Vector<uint32_t, kCount>;

// The vector of function(a[i], rest[i]...).
template <class Function, int kCount, class... Rest>
__device__ Floats<kCount> map(Function function, const Floats<kCount>& a, const Rest&... rest) {
  Floats<kCount> result;
#pragma unroll
  for (int i = 0; i < kCount; ++i) result[i] = function(a[i], rest[i]...);
  return result;
}

template <int kCount>
__device__ Floats<kCount> operator+(const Floats<kCount>& a, const Floats<kCount>& b) {
  return map([](float x, float y) { return x + y; }, a, b);
}

template <int kCount>
__device__ Floats<kCount> operator-(const Floats<kCount>& a, const Floats<kCount>& b) {
  return map([](float x, float y) { return x - y; }, a, b);
}

template <int kCount>
__device__ Floats<kCount> operator*(const Floats<kCount>& a, const Floats<kCount>& b) {
  return map([](float x, float y) { return x * y; }, a, b);
}

template <int kCount>
__device__ Floats<kCount> operator*(const Floats<kCount>& a, float factor) {
  return map([factor](float x) { return x * factor; }, a);
}

template <int kCount>
__device__ float dot(const Floats<kCount>& a, const Floats<kCount>& b) {
  float sum = 0;
#pragma unroll
  for (int i = 0; i < kCount; ++i) sum += a[i] * b[i];
  return sum;
}

// For an address that is known to be aligned for V. By value: through a reference, nvcc reads element by element.
template <class V>
__device__ V load_aligned(const void* from) {
  return *static_cast<const V*>(from);
}

template <class V>
__device__ void store_aligned(void* to, const V& vector) {
  *static_cast<V*>(to) = vector;
}

template <class V>
__device__ bool is_aligned_for(const void* address) {
  return reinterpret_cast<uintptr_t>(address) % alignof(V) == 0;
}

// Reads from[i] for i < available, which may be any number. The rest is zero.
template <int kCount, class T>
__device__ Floats<kCount> load(const T* from, int64_t available) {
  using Raw = Words<sizeof(T) * kCount / 4>;
  Floats<kCount> values;
  if (available >= kCount && is_aligned_for<Raw>(from)) {
    const Raw raw = load_aligned<Raw>(from);
    T elements[kCount];
    memcpy(elements, &raw, sizeof(raw));
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] = widen(elements[i]);
  } else {
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] = i < available ? widen(from[i]) : 0;
  }
  return values;
}

template <class Half, int kCount>
__device__ Words<kCount / 2> pack(const Floats<kCount>& values) {
  Words<kCount / 2> pairs;
#pragma unroll
  for (int i = 0; i < kCount / 2; ++i) pairs[i] = pack<Half>(values[2 * i], values[2 * i + 1]);
  return pairs;
}

// Writes to[i] for i < available.
template <class T, int kCount>
__device__ void store(T* to, int64_t available, const Floats<kCount>& values) {
  if (available >= kCount && is_aligned_for<Vector<T, kCount>>(to)) {
    if constexpr (std::is_same_v<T, float>) {
      store_aligned(to, values);
    } else {
      store_aligned(to, pack<T>(values));
    }
  } else {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (i < available) to[i] = narrow<T>(values[i]);
    }
  }
}

template <class T = float>
__device__ T* address_of(const Matrix& m, int64_t row, int64_t col) {
  return static_cast<T*>(m.data) + row * m.cols + col;
}

// The same for a matrix whose elements are T, up to the end of the row.
template <int kCount, class T = float>
__device__ Floats<kCount> load(const Matrix& m, int64_t row, int64_t col) {
  return load<kCount>(address_of<T>(m, row, col), m.cols - col);
}

template <class T = float, int kCount>
__device__ void store(const Matrix& m, int64_t row, int64_t col, const Floats<kCount>& values) {
  store(address_of<T>(m, row, col), m.cols - col, values);
}

__device__ inline f16 scale_of(const Matrix& m, int64_t row, int64_t col) {
  return {m.scales[m.group == m.cols ? row : (row * m.cols + col) >> 5]};
}

// For a matrix of any weight type. col is a multiple of kCount, so the elements share an i8 scale.
template <int kCount>
__device__ Floats<kCount> load_any(const Matrix& m, int64_t row, int64_t col) {
  switch (m.dtype) {
    case DType::f16:
      return load<kCount, f16>(m, row, col);
    case DType::bf16:
      return load<kCount, bf16>(m, row, col);
    case DType::i8:
      return load<kCount, int8_t>(m, row, col) * widen(scale_of(m, row, col));
    default:
      return load<kCount>(m, row, col);
  }
}

// For a matrix in f32, f16 or bf16.
template <int kCount>
__device__ void store_any(const Matrix& m, int64_t row, int64_t col, const Floats<kCount>& values) {
  switch (m.dtype) {
    case DType::f16:
      return store<f16>(m, row, col, values);
    case DType::bf16:
      return store<bf16>(m, row, col, values);
    default:
      return store(m, row, col, values);
  }
}

}  // namespace stapes::cuda
