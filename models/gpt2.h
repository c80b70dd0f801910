// GPT-2: learned positions, pre-norm blocks, and an output matrix tied to the embeddings.
#pragma once

#include "models/config.h"
#include "models/text_decoder.h"

namespace stapes {

class Gpt2 final : public TextDecoder {
 public:
  explicit Gpt2(const Config& config);

  Value embed(Graph& g, Value tokens) const override;
  Value hidden(Graph& g, Value embeddings, Value positions, const BlockHooks& hooks) const override;
  Value logits(Graph& g, Value hidden) const override;

 private:
  bool tied_;
};

}  // namespace stapes
