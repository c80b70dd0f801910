// Scores of one manifest's texts against another's.
#pragma once

#include "data/manifest.h"
#include "tasks/metrics/metrics.h"
#include "tasks/style/factors.h"
#include "tasks/text/bertscore.h"

namespace stapes {

// The hypothesis for each reference, matched by id. A reference without one is an Error.
std::vector<std::string> match_by_id(std::span<const Row> hypotheses, std::span<const Row> references,
                                     Reporter& reporter);

struct EvaluateOptions {
  std::vector<std::string> metrics;  // those of metrics.h, "bertscore" and "factors"
  Normalization normalization = Normalization::basic;
  BertScoreOptions bertscore;
};

// Whether a reference manifest must have texts. An unknown metric is a UsageError.
bool needs_reference_text(std::span<const std::string> metrics);

class Evaluator {
 public:
  // Whatever can fail short of scoring fails here, so that it costs no decoding. `context` is called only for
  // BERTScore, so other metrics open no device. The references must outlive the evaluator.
  Evaluator(EvaluateOptions options, std::span<const Row> references, Reporter& reporter,
            const std::function<Context()>& context);

  // One JSON object, keyed by metric. Hypothesis i answers to reference i.
  std::string score_as_json(std::span<const std::string> hypotheses) const;

 private:
  double bertscore(std::span<const std::string> hypotheses) const;
  std::string factors_as_json(std::span<const std::string> hypotheses) const;

  EvaluateOptions options_;
  std::span<const Row> references_;
  Reporter& reporter_;
  std::unique_ptr<BertScorer> bert_scorer_;
  FactorValues known_factors_;
  std::vector<Factors> true_factors_;  // by reference
};

}  // namespace stapes
