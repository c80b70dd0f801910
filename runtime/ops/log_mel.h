// The log-mel spectrogram of a waveform.
#pragma once

#include "runtime/op.h"

namespace stapes {

// y[t, b] = ln(max(sum_k filters[b, k] |FFT(frame t * window)[k]|^2, floor)), in f32 at any precision. Frames start
// `hop` samples apart and are zero-padded to fft_size, a power of two from 4 to kLargestFft. It has no gradient.
// Inputs: waveform [samples, 1], and in f32 window [1, size], filters [bins, fft_size / 2 + 1].
// Output: [windows(size, hop), bins].
struct LogMel final : Op {
  STAPES_OP("log_mel");
  LogMel(int32_t frame_hop, float least) : hop(frame_hop), floor(least) {}

  static constexpr int64_t kLargestFft = 2048;
  int32_t hop;
  float floor;
};

Value log_mel(Graph& g, Value waveform, Value window, Value filters, int32_t hop, float floor);

}  // namespace stapes
