// The trained link of Oneata and Kamper's speech translator: a projection of the encoder's frames, and in each of the
// decoder's blocks a residual branch that attends to them.
#pragma once

#include "models/transformer.h"

namespace stapes {

struct AdapterShape {
  int encoder_width = 0;
  int encoder_layer = 0;  // the state that it reads; the encoder's layer count is its output
  int pool = 1;           // encoder frames averaged into each frame that the adapter sees
  bool positions = true;  // whether those frames are told where in the clip they are

  bool operator==(const AdapterShape&) const = default;
};

class CrossAttentionAdapter {
 public:
  static constexpr std::string_view kArchitecture = "cross_attention";

  CrossAttentionAdapter(const AdapterShape& shape, const TransformerConfig& decoder);

  // features: [frames, encoder_width], already pooled. Gives what every block attends to, [frames, width].
  // Declares the input "frame_positions", for the result of frame_positions().
  Value memory(Graph& g, Value features) const;
  // [frames, k | v] for one block. They do not depend on the text, so decoding computes them once for a clip.
  Value keys_and_values(Graph& g, int layer, Value memory) const;
  // The branch of one block. `attend` turns its queries into mixed values.
  Value branch(Graph& g, int layer, Value x, const std::function<Value(Value q)>& attend) const;

  // Sinusoids of each frame's distance from both ends of its clip, [frames, width]; empty if the shape has no
  // positions.
  void frame_positions(std::span<const int32_t> clip_frames, std::vector<float>& out) const;

  std::vector<WeightSpec> declared_weights() const;
  // The values that training starts from.
  static void initialize(const WeightSpec& spec, uint64_t seed, std::span<float> values);

  const AdapterShape& shape() const { return shape_; }
  const AttentionShape& attention() const { return attention_; }

 private:
  AdapterShape shape_;
  TransformerConfig decoder_;
  AttentionShape attention_;
};

}  // namespace stapes
