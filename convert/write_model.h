// Assembles a model file: metadata, tokenizer and weights.
#pragma once

#include "convert/checkpoint.h"
#include "convert/progress.h"
#include "runtime/files/model_file.h"

namespace stapes {

// Raise it when the same checkpoint starts to give another file, so that cached conversions are made again.
inline constexpr int kConverterVersion = 1;

void write_model(const Checkpoint& checkpoint, const std::filesystem::path& output, DType type,
                 const ConvertProgress& progress);

// The same model, with the same source and base_id, in another type.
void write_model(const ModelFile& model, const std::filesystem::path& output, DType type,
                 const ConvertProgress& progress);

}  // namespace stapes
