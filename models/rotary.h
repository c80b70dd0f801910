// The frequencies of rotary position embedding, with the scalings that stretch it to longer texts.
#pragma once

#include "models/config.h"

namespace stapes {

struct Rotary {
  // Reads rope_theta and rope_scaling as transformers 4 writes them, or rope_parameters as transformers 5 does.
  Rotary(const Config& config, int head_dim, int max_positions);

  std::vector<double> frequencies;  // radians for each position, [head_dim / 2]
  float gain = 1;                   // on queries and keys
};

}  // namespace stapes
