// Runs of values between f32 and the other floating-point types. Every machine gives the bits of kernels/half.h.
#pragma once

#include <span>

#include "kernels/types.h"

namespace stapes {

// `from` and `to` hold values.size() elements of `dtype`, which is f32, f16 or bf16.
void widen(const void* from, DType dtype, std::span<float> values);
void narrow(std::span<const float> values, DType dtype, void* to);

// NaN if any value is.
float largest_magnitude(std::span<const float> values);

}  // namespace stapes
