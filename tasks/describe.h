// What a stapes file holds, and what devices there are.
#pragma once

#include <string>

#include "runtime/files/model_file.h"

namespace stapes {

// One JSON object, or aligned lines of the same keys and values.
std::string describe(const ModelFile& file, bool as_json);
std::string describe_devices(bool as_json);

}  // namespace stapes
