// How much of each factor a linear classifier can read from an adapter's speech vector. See docs/probing.md.
#pragma once

#include "tasks/transcriber.h"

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

}  // namespace stapes
