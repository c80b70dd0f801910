// How often captions name the right factors.
#pragma once

#include "tasks/metrics/metrics.h"
#include "tasks/style/factors.h"

namespace stapes {

// In percent: each factor over the rows that have it, and last their "mean". Empty if no row has any.
// A factor that a caption leaves out is wrong.
std::vector<Score> factor_accuracies(std::span<const std::string> captions, std::span<const Factors> truths,
                                     const FactorValues& known);

}  // namespace stapes
