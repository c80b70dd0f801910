// The log-mel spectrogram, as an encoder with nothing learned. It keeps a clip's loudness.
#pragma once

#include "models/config.h"
#include "models/derived_weight.h"
#include "models/speech_encoder.h"

namespace stapes {

class Mel final : public SpeechEncoder {
 public:
  explicit Mel(const Config& config);

  std::vector<Value> states(Graph& g, Value waveform) const override;

  std::vector<DerivedWeight> derived_weights() const;

 private:
  int64_t fft_bins() const { return fft_size_ / 2 + 1; }
  std::vector<float> hann_window() const;
  std::vector<float> filters() const;

  int sample_rate_;
  int fft_size_ = 0;
  double lowest_hz_;
  double highest_hz_;
  float floor_;
};

}  // namespace stapes
