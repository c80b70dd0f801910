// BERT and RoBERTa, without their heads: learned positions and post-norm blocks.
#pragma once

#include "models/config.h"
#include "models/derived_weight.h"
#include "models/text_encoder.h"

namespace stapes {

class Bert final : public TextEncoder {
 public:
  explicit Bert(const Config& config);

  std::vector<Value> states(Graph& g, Value tokens, Value positions) const override;

  std::vector<DerivedWeight> derived_weights() const;

 private:
  int token_types_;
  int first_position_ = 0;  // the row of the checkpoint's table that a text's first token takes
};

}  // namespace stapes
