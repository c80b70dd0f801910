// Converted models in the user's cache. docs/models.md has the layout.
#pragma once

#include "convert/checkpoint.h"
#include "convert/progress.h"

namespace stapes {

// The checkpoint as it is now, converted if the cache does not have it. Any number of processes may call it at once.
std::filesystem::path cached_model(const Checkpoint& checkpoint, DType type, const ConvertProgress& progress);

}  // namespace stapes
