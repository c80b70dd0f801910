// A model that turns a waveform into a sequence of frames. An x-vector model gives one frame for the whole clip.
#pragma once

#include "models/transformer.h"

namespace stapes {

class SpeechEncoder {
 public:
  virtual ~SpeechEncoder() = default;

  // waveform: [samples, 1]. Gives layers + 1 states [frames, width]: each block's input, then the model's output.
  virtual std::vector<Value> states(Graph& g, Value waveform) const = 0;
  // [frames, ctc_vocabulary], from the model's output.
  Value ctc_logits(Graph& g, Value output) const {
    return Module::frozen(g)["ctc_head"].linear(output, ctc_vocabulary, DType::f16);
  }

  int64_t frames_in(int64_t samples) const {
    return samples < frame_samples ? 0 : is_per_clip ? 1 : (samples - frame_samples) / hop_samples + 1;
  }

  int layers = 0;  // one less than the states; 0 for a model that shows only its output
  int width = 0;   // of each state
  bool is_per_clip = false;
  TransformerConfig transformer;  // empty if it has none
  int64_t frame_samples = 1;      // that one frame sees, and so the shortest clip
  int64_t hop_samples = 1;        // between frames
  int ctc_vocabulary = 0;         // 0 without a CTC head
};

}  // namespace stapes
