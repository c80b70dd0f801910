// Streams weights from their source into a model file, changing their type on the way.
#pragma once

#include "convert/weight_stream.h"
#include "runtime/files/model_file.h"

namespace stapes {

// stored[i] is the layout of weights[i]. Returns a hash of the source's values rounded to f16, which is the same
// whatever the layouts' types. A value that is not finite, or that its new type cannot hold, is an Error that names the
// tensor.
std::string transcode(std::span<const MappedWeight> weights, std::span<const StoredWeight> stored,
                      const InputPowers& inputs, ModelFileWriter& file, const ConvertProgress& progress);

}  // namespace stapes
