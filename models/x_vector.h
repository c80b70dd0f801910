// One vector for a clip's speaker: time-delay layers over wav2vec2 or WavLM, pooled into means and deviations.
#pragma once

#include "models/wav2vec2.h"

namespace stapes {

class XVector final : public SpeechEncoder {
 public:
  explicit XVector(const Config& config);

  std::vector<Value> states(Graph& g, Value waveform) const override;

  std::vector<DerivedWeight> derived_weights() const { return base_.derived_weights(); }

 private:
  Wav2Vec2 base_;
  bool mixes_layers_;
  std::vector<int> delay_widths_;
  std::vector<int> delay_sizes_;
  std::vector<int> delay_dilations_;
};

}  // namespace stapes
