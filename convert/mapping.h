// Finds each weight that a model declares among a checkpoint's tensors.
#pragma once

#include "convert/family.h"
#include "convert/source_tensor.h"
#include "models/architecture.h"

namespace stapes {

// Where the values of one stored weight come from.
struct MappedWeight {
  WeightSpec spec;
  std::string origin;               // for messages: the file and the name there
  std::vector<SourceTensor> parts;  // their rows, one part after another
  // For weight norm: the columns divide evenly among these, and each share is scaled to have that norm.
  std::optional<SourceTensor> norms;
  // If set, the parts are its sources, and the weight is its result.
  DerivedWeight::Formula formula;
};

// A missing, misshapen or unexplained tensor is an Error that names it. `source` names the checkpoint.
std::vector<MappedWeight> map_weights(const Architecture& architecture, const std::vector<WeightSpec>& specs,
                                      const SourceTensors& tensors, const Family& family, const std::string& source);

}  // namespace stapes
