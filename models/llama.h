// Llama: rotary positions, grouped-query attention, RMS norms and a gated feed-forward layer.
#pragma once

#include "models/config.h"
#include "models/derived_weight.h"
#include "models/text_decoder.h"

namespace stapes {

class Llama final : public TextDecoder {
 public:
  explicit Llama(const Config& config);

  Value embed(Graph& g, Value tokens) const override;
  Value hidden(Graph& g, Value embeddings, Value positions, const BlockHooks& hooks) const override;
  Value logits(Graph& g, Value hidden) const override;

  std::vector<DerivedWeight> derived_weights() const;

 private:
  bool tied_;
  std::vector<float> frequencies_;
  float rotary_gain_ = 1;
};

}  // namespace stapes
