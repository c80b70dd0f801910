#include "tasks/metrics/metrics.h"

#include <fmt/format.h>

#include <cassert>

#include "data/text.h"
#include "runtime/error.h"
#include "tasks/metrics/bleu.h"
#include "tasks/metrics/error_rate.h"

namespace stapes {
namespace {

struct Metric {
  std::string_view name;
  double (*compute)(Corpus);
};

constexpr Metric kMetrics[] = {
    {"wer", word_error_rate},
    {"cer", character_error_rate},
    {"bleu", [](Corpus corpus) { return bleu(corpus, 4); }},
    {"bleu1", [](Corpus corpus) { return bleu(corpus, 1); }},
};

const Metric& find_metric(std::string_view name) {
  for (const Metric& metric : kMetrics) {
    if (metric.name == name) return metric;
  }
  fail<UsageError>("unknown metric '{}'; the metrics are {}", name, fmt::join(metric_names(), ", "));
}

}  // namespace

Normalization parse_normalization(std::string_view name) {
  if (name == "none") return Normalization::none;
  if (name == "basic") return Normalization::basic;
  fail<UsageError>("unknown normalization '{}'; expected none or basic", name);
}

std::string normalize_text(std::string_view text, Normalization normalization) {
  if (normalization == Normalization::none) return composed(text);
  std::string plain(text);
  std::erase_if(plain, [](char c) { return c == '.' || c == ',' || c == '?' || c == '!'; });
  // Dropping the comma of "a , b" must not leave a second space for CER to count.
  return composed(fmt::to_string(fmt::join(split_words(lower_case(plain)), " ")));
}

std::vector<std::string> metric_names() {
  std::vector<std::string> names;
  for (const Metric& metric : kMetrics) names.emplace_back(metric.name);
  return names;
}

void check_metrics(std::span<const std::string> metrics) {
  for (const std::string& name : metrics) find_metric(name);
}

std::vector<Score> score(std::span<const std::string> metrics, std::span<const std::string> hypotheses,
                         std::span<const std::vector<std::string>> references, const ScoreOptions& options) {
  assert(hypotheses.size() == references.size());
  check_metrics(metrics);
  if (hypotheses.empty()) fail("there is nothing to score");

  std::vector<Segment> corpus(hypotheses.size());
  for (size_t i = 0; i < corpus.size(); ++i) {
    if (references[i].empty()) fail("hypothesis {} has no reference", i + 1);
    corpus[i].hypothesis = normalize_text(hypotheses[i], options.normalization);
    for (const std::string& reference : references[i]) {
      corpus[i].references.push_back(normalize_text(reference, options.normalization));
    }
  }

  std::vector<Score> scores;
  for (const std::string& name : metrics)
    scores.push_back({.metric = name, .value = find_metric(name).compute(corpus)});
  return scores;
}

}  // namespace stapes
