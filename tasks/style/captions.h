// Puts a way of speaking into words that read_factors reads back exactly.
#pragma once

#include "data/manifest.h"
#include "runtime/random.h"

namespace stapes {

inline constexpr int kMaxCaptions = 24;

// That many different captions, each of which names every factor. The factors are as stated_factors spells them, and
// include pitch, speed and volume.
std::vector<std::string> write_captions(const Factors& factors, int count, Random random);

}  // namespace stapes
