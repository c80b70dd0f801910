// Assembles a model file: metadata, tokenizer and weights.
#pragma once

#include "convert/checkpoint.h"
#include "convert/progress.h"
#include "convert/stored_weight.h"
#include "runtime/files/model_file.h"

namespace stapes {

// Raise it when the same checkpoint starts to give another file, so that cached conversions are made again.
inline constexpr int kConverterVersion = 1;
// The same, for a change that only int8 files see.
inline constexpr int kInt8Version = 2;

// `inputs` guide the rounding to int8, and may be empty.
std::vector<StoredWeight> write_model(const Checkpoint& checkpoint, const std::filesystem::path& output, DType type,
                                      const ConvertProgress& progress, const InputPowers& inputs = {});

// The same model, with the same source and base_id, in another type.
std::vector<StoredWeight> write_model(const ModelFile& model, const std::filesystem::path& output, DType type,
                                      const ConvertProgress& progress, const InputPowers& inputs = {});

// An Error if the model is int8, since what rounding lost cannot be converted back.
void refuse_int8(const ModelFile& model);

}  // namespace stapes
