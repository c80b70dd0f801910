// From a checkpoint's config.json to its model. An unknown architecture or option is an Error that names it.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "models/speech_encoder.h"
#include "models/text_decoder.h"
#include "models/text_encoder.h"

namespace stapes {

// Exactly one of the three is set.
struct Architecture {
  std::shared_ptr<const SpeechEncoder> encoder;
  std::shared_ptr<const TextDecoder> decoder;
  std::shared_ptr<const TextEncoder> text_encoder;
};

Architecture make_architecture(const nlohmann::json& config);

// Every weight that the model's graph reads, in the order of first use.
std::vector<WeightSpec> declared_weights(const Architecture& architecture);
inline std::vector<WeightSpec> declared_weights(const nlohmann::json& config) {
  return declared_weights(make_architecture(config));
}

}  // namespace stapes
