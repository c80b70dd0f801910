// The adapter that is built into the program, so that `style` needs no file beside it.
#pragma once

#include "tasks/model.h"

namespace stapes {

// As open_model_file, but `style` names the built-in adapter, unless a model file or folder has that name.
ModelFile open_runnable(const std::string& source, std::optional<DType> type, Reporter& reporter);

}  // namespace stapes
