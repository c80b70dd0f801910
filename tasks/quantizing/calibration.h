// What running a model on a sample shows: the size of each product's inputs, and what rounding did to its results.
#pragma once

#include "tasks/quantizing/quantize.h"
#include "tasks/quantizing/sample.h"

namespace stapes {

// For each weight that may be int8 and that is multiplied, and not only looked up.
InputPowers measure_inputs(const Model& model, std::span<const SampleBatch> sample, Reporter& reporter);

// The original computes in f32, and the rounded model as it will in use, with any rounding of its activations.
ModelError compare_models(const Model& original, const Model& rounded, std::span<const SampleBatch> sample,
                          Reporter& reporter);

}  // namespace stapes
