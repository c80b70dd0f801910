// Activations, their slopes, and the steps that follow a product. All in f32, with the accurate library functions.
#pragma once

#include "kernels/cuda/vectors.cuh"

namespace stapes::cuda {

constexpr float kSqrtHalf = 0.70710678F;
constexpr float kSqrtTwoOverPi = 0.79788456F;
constexpr float kGeluCubic = 0.044715F;

__device__ inline float sigmoid(float x) { return 1 / (1 + expf(-x)); }
__device__ inline float normal_cdf(float x) { return 0.5F + 0.5F * erff(x * kSqrtHalf); }
// GPT-2's estimate of normal_cdf, (1 + tanh u) / 2, written as sigmoid(2u).
__device__ inline float tanh_cdf(float x) { return sigmoid(2 * kSqrtTwoOverPi * (x + kGeluCubic * x * x * x)); }

template <int kCount>
__device__ Floats<kCount> activate(Activation activation, const Floats<kCount>& values) {
  switch (activation) {
    case Activation::gelu:
      return map([](float x) { return x * normal_cdf(x); }, values);
    case Activation::gelu_tanh:
      return map([](float x) { return x * tanh_cdf(x); }, values);
    case Activation::relu:
      return map([](float x) { return x < 0 ? 0 : x; }, values);  // unlike fmaxf, this passes a NaN on
    case Activation::silu:
      return map([](float x) { return x * sigmoid(x); }, values);
    case Activation::sigmoid:
      return map([](float x) { return sigmoid(x); }, values);
    case Activation::tanh:
      return map([](float x) { return tanhf(x); }, values);
    default:
      return values;
  }
}

__device__ inline float slope(Activation activation, float x) {
  switch (activation) {
    case Activation::gelu:
      return normal_cdf(x) + x * 0.5F * kSqrtTwoOverPi * expf(-0.5F * x * x);
    case Activation::gelu_tanh: {
      const float cdf = tanh_cdf(x);
      return cdf + x * cdf * (1 - cdf) * 2 * kSqrtTwoOverPi * (1 + 3 * kGeluCubic * x * x);
    }
    case Activation::relu:
      return x > 0 ? 1 : 0;
    case Activation::silu:
      return sigmoid(x) * (1 + x * sigmoid(-x));
    case Activation::sigmoid:
      return sigmoid(x) * sigmoid(-x);
    case Activation::tanh:
      return 1 - tanhf(x) * tanhf(x);
    default:
      return 1;
  }
}

// Stores epilogue(sums) at y[row, col], as far as end_col.
template <int kCount>
__device__ void finish(const Epilogue& epilogue, Floats<kCount> sums, const Matrix& y, int64_t row, int64_t col,
                       int64_t end_col) {
  const int64_t available = end_col - col;
  if (epilogue.bias) sums = sums + load<kCount>(epilogue.bias + col, available);
  sums = activate(epilogue.activation, sums);
  if (epilogue.residual) sums = sums + load<kCount>(epilogue.residual + row * y.cols + col, available);
  store(address_of(y, row, col), available, sums);
}

}  // namespace stapes::cuda
