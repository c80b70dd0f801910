// The products of int8 weights and activations rounded to int8: y[rows, n] = x[rows, depth] w[n, depth]^T.
//
// A row is rounded from its own values alone, and sums of codes are exact, so it gets the same bits in any batch.
#pragma once

#include "kernels/cpu/simd/codes.h"
#include "kernels/cpu/simd/panel_product.h"

namespace stapes::cpu::STAPES_SIMD {

// For weights in groups of 32, as decoders have.
void int8_group_product(const Context& context, const LeftOperand& x, const Matrix& w, const Destination& to);
// For weights with one scale in a row, as encoders have.
void int8_channel_product(const Context& context, const LeftOperand& x, const Matrix& w, const Destination& to);

// Does nothing and returns false unless the weights, the precision and the processor allow one of the two.
inline bool try_int8_product([[maybe_unused]] const Context& context, [[maybe_unused]] const LeftOperand& x,
                             [[maybe_unused]] const Matrix& w, [[maybe_unused]] const Destination& to) {
#ifdef STAPES_HAS_CODES
  // A shorter sum is too little work to be worth its error, and a longer one could overflow.
  const bool has_usable_depth = w.cols % kGroupCodes == 0 && w.cols >= 128 && w.cols <= 65536;
  if (context.has_int8 && context.precision != Precision::f32 && w.dtype == DType::i8 && has_usable_depth) {
    (w.group == kGroupCodes ? int8_group_product : int8_channel_product)(context, x, w, to);
    return true;
  }
#endif
  return false;
}

}  // namespace stapes::cpu::STAPES_SIMD
