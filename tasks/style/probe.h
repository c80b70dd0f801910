// How much of each factor a linear classifier can read from an adapter's speech vector. See docs/probing.md.
#pragma once

#include "tasks/speech_vectors.h"

namespace stapes {

struct ProbeOptions {
  std::string adapter;
  TranscribeOptions transcribe;
  double l2 = 1;               // the weight of half the squared norm beside the summed loss: scikit-learn's 1 / C
  std::filesystem::path plot;  // an SVG of METEOR by the number of factors right; empty for none
};

struct ProbeResult {
  std::string json;     // one object, with no line end
  size_t failures = 0;  // bad clips, each noted to the reporter
};

// The caller has claimed the plot's path.
ProbeResult probe(const Context& context, std::span<const Row> train, std::span<const Row> test,
                  const ProbeOptions& options);

// What a probe asks of an adapter, for each row.
struct ProbedAdapter {
  std::function<std::vector<SpeechVector>(std::span<const Row>)> vectors;
  std::function<std::vector<Transcript>(std::span<const Row>)> captions;
};

ProbeResult probe(const ProbedAdapter& adapter, std::span<const Row> train, std::span<const Row> test,
                  const ProbeOptions& options, Reporter& reporter, int threads);

}  // namespace stapes
