// The counter-based generator behind dropout. It has no state, so every device, batch and resumed run draws the same.
#pragma once

#include "kernels/types.h"

namespace stapes {

// A bijective 32-bit mixer (the constants of MurmurHash3's finalizer).
STAPES_HOST_DEVICE constexpr uint32_t mix_bits(uint32_t x) {
  x = (x ^ (x >> 16)) * 0x85EBCA6BU;
  x = (x ^ (x >> 13)) * 0xC2B2AE35U;
  return x ^ (x >> 16);
}

// key names the seed, step and clip; site tells one dropout in a model from the others.
STAPES_HOST_DEVICE constexpr uint32_t dropout_stream(uint32_t key, uint32_t site) {
  return mix_bits(key + mix_bits(site + 1));
}

STAPES_HOST_DEVICE constexpr uint32_t dropout_threshold(float rate) {
  return static_cast<uint32_t>(static_cast<double>(rate) * 4294967296.0);
}

// element counts from the start of the clip, not of the batch.
STAPES_HOST_DEVICE constexpr bool dropout_keeps(uint32_t stream, uint32_t element, uint32_t threshold) {
  return mix_bits(stream ^ (element * 0x9E3779B9U)) >= threshold;
}

}  // namespace stapes
