// wav2vec 2.0, XLS-R, HuBERT and WavLM: one architecture with a few switches.
#pragma once

#include <optional>

#include "models/distance_buckets.h"
#include "models/speech_encoder.h"

namespace stapes {

class Wav2Vec2 final : public SpeechEncoder {
 public:
  explicit Wav2Vec2(const Config& config);

  std::vector<Value> states(Graph& g, Value waveform) const override;

  std::vector<DerivedWeight> derived_weights() const;

 private:
  Value extract_features(const Module& convs, Value x) const;
  Value add_positions(const Module& positions, Value x) const;

  std::vector<int> conv_widths_;
  std::vector<int> conv_sizes_;
  std::vector<int> conv_strides_;
  bool conv_bias_;
  bool norm_every_conv_;  // across channels; otherwise only the first conv is normalized, over time
  Activation conv_activation_;
  bool norm_before_projection_;
  int position_size_;
  int position_groups_;
  std::optional<DistanceBuckets> distances_;  // WavLM's
};

}  // namespace stapes
