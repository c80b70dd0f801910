// A weight that a checkpoint does not hold as the graph wants it, and that conversion works out.
#pragma once

#include "runtime/graph.h"

namespace stapes {

struct DerivedWeight {
  // From the values of each source, row by row, to those of the weight.
  using Formula = std::function<std::vector<float>(std::span<const std::vector<float>> sources)>;

  std::string name;
  // Small tensors of the checkpoint, named as if they were stored; none if the config says everything.
  std::vector<WeightSpec> sources;
  Formula formula;
};

}  // namespace stapes
