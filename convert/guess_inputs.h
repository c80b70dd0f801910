// What a model's own weights tell of its products' inputs, for rounding with no calibration.
#pragma once

#include "convert/weight_stream.h"

namespace stapes {

// A language model's last norm feeds its output matrix, whose errors go straight into the logits. If a few of the
// norm's gains dwarf the rest, as GPT-2's do, this gives that matrix's inputs. Otherwise it is empty.
InputPowers guess_inputs(const Architecture& architecture, std::span<const MappedWeight> weights);

}  // namespace stapes
