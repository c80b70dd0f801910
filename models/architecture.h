// From a checkpoint's config.json to its model. An unknown architecture or option is an Error that names it.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "models/derived_weight.h"
#include "models/speech_encoder.h"
#include "models/text_decoder.h"
#include "models/text_encoder.h"

namespace stapes {

struct Architecture {
  const TransformerConfig& transformer() const;

  // Exactly one of the three is set.
  std::shared_ptr<const SpeechEncoder> encoder;
  std::shared_ptr<const TextDecoder> decoder;
  std::shared_ptr<const TextEncoder> text_encoder;
  // Those of its weights that conversion works out.
  std::vector<DerivedWeight> derived;
};

Architecture make_architecture(const nlohmann::json& config);

// Every weight that the model's graph reads, in the order of first use.
std::vector<WeightSpec> declared_weights(const Architecture& architecture);
inline std::vector<WeightSpec> declared_weights(const nlohmann::json& config) {
  return declared_weights(make_architecture(config));
}

}  // namespace stapes
