// Scores of one manifest's texts against another's.
#pragma once

#include "data/manifest.h"
#include "tasks/metrics/metrics.h"
#include "tasks/reporter.h"

namespace stapes {

// The hypothesis for each reference, matched by id. A reference without one is an Error.
std::vector<std::string> match_by_id(std::span<const Row> hypotheses, std::span<const Row> references,
                                     Reporter& reporter);

// One JSON object, keyed by metric.
std::string score_as_json(std::span<const std::string> metrics, std::span<const std::string> hypotheses,
                          std::span<const Row> references, const ScoreOptions& options);

}  // namespace stapes
