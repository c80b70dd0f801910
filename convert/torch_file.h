// pytorch_model.bin: a pickled dictionary of tensors, in a zip archive or in the layout used before PyTorch 1.6.
#pragma once

#include "convert/source_tensor.h"

namespace stapes {

// Runs nothing that the file asks for.
SourceTensors read_torch_file(const std::filesystem::path& path);

}  // namespace stapes
