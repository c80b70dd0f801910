// The product for decoding: y[rows, n] = x[rows, depth] w[n, depth]^T, in f32, with nothing packed.
//
// Tiling  Weights are read where they lie and widened in registers. Each result is a vector of partial sums, whose
//         lanes are added in a fixed tree at the end, so a row gets the same bits alone or among hundreds.
// Bound   Memory bandwidth up to about a dozen rows, then the multipliers. While a block of weights is in use the next
//         one is prefetched, evenly, so that the two overlap.
#pragma once

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/simd/block.h"
#include "kernels/cpu/simd/epilogue.h"

namespace stapes::cpu::STAPES_SIMD {

void dot_product(const Context& context, const Matrix& x, const Matrix& w, const Destination& to);

// sums[r * stride + n] = row r of x times row n of w, which has at most kLanes rows. It writes whole vectors.
void dot_rows(const Block& x, const Block& w, float* sums, int64_t stride);

}  // namespace stapes::cpu::STAPES_SIMD
