// The kernels that others are built from.
#pragma once

#include "kernels/cpu/kernels.h"

namespace stapes::cpu::STAPES_SIMD {

void attention(const Context& context, const AttentionOperands& operands);
void conv(const Context& context, const Packed& x, const Matrix& w, Window window, const Epilogue& epilogue,
          const Packed& y);
// One row of a layer norm. y may be x.
void normalize_row(const Matrix& x, int64_t row, const Norm& norm, float* y);

}  // namespace stapes::cpu::STAPES_SIMD
