// Streams weights from their source into a model file, a few rows at a time, changing their type on the way.
#pragma once

#include "convert/mapping.h"
#include "convert/progress.h"
#include "runtime/files/model_file.h"

namespace stapes {

// The type, shape and group of each weight in a file of the given type. No weight goes below its lowest allowed type.
std::map<std::string, Matrix> stored_layouts(const std::vector<MappedWeight>& weights, DType type, Int8Scales scales);

// Returns a hash of the source's values rounded to f16, which is the same whatever the layouts' types. A value that is
// not finite, or that its new type cannot hold, is an Error that names the tensor.
std::string transcode(const std::vector<MappedWeight>& weights, const std::map<std::string, Matrix>& layouts,
                      ModelFileWriter& file, const ConvertProgress& progress);

}  // namespace stapes
