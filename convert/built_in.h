// The models that need no download, because a config is all that they are.
#pragma once

#include "convert/checkpoint.h"

namespace stapes {

// Nothing if no built-in model has the name. Its config is written to the user's cache.
std::optional<Checkpoint> built_in_checkpoint(const std::string& name);

}  // namespace stapes
