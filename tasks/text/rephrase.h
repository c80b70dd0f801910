// Adds a chat model's rewordings to a manifest's captions. docs/rephrasing.md has the rules.
#pragma once

#include "tasks/decoding/search_settings.h"
#include "tasks/journal.h"
#include "tasks/text/bertscore.h"

namespace stapes {

struct RephraseOptions {
  ManifestOutput output;
  int candidates = 5;       // for each caption
  SearchOptions search;     // over sampling at a temperature of 0.8; it holds the seed
  int batch = 0;            // candidates that are written at once; 0 suits the device
  std::string instruction;  // replaces the built-in one and its examples
  BertScoreOptions bertscore;
  std::optional<double> threshold;  // a candidate must score above it
  bool compare_factors = true;
};

// Writes the manifest; the caller has claimed its path. What was kept and dropped is noted to the reporter.
void rephrase(const Context& context, const std::string& model, std::span<const Row> rows,
              const RephraseOptions& options);

}  // namespace stapes
