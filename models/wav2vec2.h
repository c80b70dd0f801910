// wav2vec 2.0, XLS-R and HuBERT: one architecture with a few switches.
#pragma once

#include "models/config.h"
#include "models/speech_encoder.h"

namespace stapes {

class Wav2Vec2 final : public SpeechEncoder {
 public:
  explicit Wav2Vec2(const Config& config);

  std::vector<Value> states(Graph& g, Value waveform) const override;
  Value ctc_logits(Graph& g, Value output) const override;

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
};

}  // namespace stapes
