// A clip's measured prosody, in the form that an adapter reads. Trained adapters depend on this code as it is.
#pragma once

#include <span>
#include <vector>

#include "models/adapters/shape.h"

namespace stapes {

// kProsodyWidth values, or none for ProsodyInput::none. samples: as recorded, not normalized.
std::vector<float> prosody_code(std::span<const float> samples, int sample_rate, ProsodyInput input);

}  // namespace stapes
