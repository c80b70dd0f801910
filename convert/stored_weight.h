// How each weight went into a model file, and what that cost it. docs/quantizing.md defines the errors.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/types.h"

namespace stapes {

// By the name of a weight: the mean square of the input that each of its columns meets, as a share of the largest.
using InputPowers = std::map<std::string, std::vector<float>, std::less<>>;

// Empty for a weight whose inputs were not measured.
inline std::span<const float> powers_of(const InputPowers& inputs, std::string_view name) {
  const auto found = inputs.find(name);
  return found == inputs.end() ? std::span<const float>() : found->second;
}

struct StoredWeight {
  // With its scales.
  uint64_t bytes() const {
    return layout.bytes() + (layout.dtype == DType::i8 ? layout.size() / layout.group * sizeof(uint16_t) : 0);
  }

  std::string name;
  Matrix layout;              // its type, shape and group, with no data
  DType lowest = DType::f32;  // the coarsest type that its model allows
  // These are set only for an int8 file.
  double error = 0;
  std::optional<double> output_error;  // if its inputs were measured
  std::string reason;                  // why it is stored more finely than its family's int8; empty if it is not
};

}  // namespace stapes
