// How each weight went into a model file, and what that cost it. docs/quantizing.md defines the errors.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "kernels/types.h"

namespace stapes {

// By the name of a weight: the mean square of the input that each of its columns meets.
using InputPowers = std::map<std::string, std::vector<float>, std::less<>>;

struct StoredWeight {
  std::string name;
  Matrix layout;  // its type, shape and group, with no data
  // These are set only for an int8 file.
  double error = 0;
  std::optional<double> output_error;  // if its inputs were measured
  std::string reason;                  // why it is stored more finely than its family's int8; empty if it is not
};

}  // namespace stapes
