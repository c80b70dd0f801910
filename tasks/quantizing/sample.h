// A bounded sample of a manifest, as batches that any model of one architecture can run.
#pragma once

#include "data/manifest.h"
#include "runtime/program.h"
#include "tasks/model.h"

namespace stapes {

// Clips or texts, packed.
struct SampleBatch {
  std::vector<int32_t> lengths;
  std::vector<float> waveform;
  std::vector<int32_t> tokens;
  std::vector<int32_t> positions;

  // The program's graph must come from sample_graph().
  void run(Program& program) const;
};

// The manifest's audio for a speech encoder, or else its text. Rows are drawn from all over it, the same on every run.
std::vector<SampleBatch> read_sample(const Model& model, const std::string& manifest, ManifestOptions options);

// The whole model. The output "result" is a language model's logits, or an encoder's last state.
Graph sample_graph(const Architecture& architecture);

}  // namespace stapes
