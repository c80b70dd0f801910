#include "tasks/metrics/metrics.h"

#include <fmt/format.h>

#include <algorithm>
#include <cassert>
#include <unordered_set>

#include "data/text.h"
#include "runtime/error.h"
#include "tasks/metrics/bleu.h"
#include "tasks/metrics/error_rate.h"
#include "tasks/metrics/meteor.h"

namespace stapes {
namespace {

double distinct_words(Corpus corpus) {
  std::unordered_set<std::string_view> distinct;
  size_t total = 0;
  for (const Segment& segment : corpus) {
    const std::vector<std::string_view> words = split_words(segment.hypothesis);
    distinct.insert(words.begin(), words.end());
    total += words.size();
  }
  return static_cast<double>(distinct.size()) / static_cast<double>(std::max<size_t>(total, 1));
}

struct Metric {
  std::string_view name;
  double (*compute)(Corpus);
  bool needs_references = true;
};

constexpr Metric kMetrics[] = {
    {"wer", word_error_rate},
    {"cer", character_error_rate},
    {"bleu", [](Corpus corpus) { return bleu(corpus, 4); }},
    {"bleu1", [](Corpus corpus) { return bleu(corpus, 1); }},
    {"meteor", meteor},
    {"distinct1", distinct_words, false},
};

const Metric& find_metric(std::string_view name) { return *std::ranges::find(kMetrics, name, &Metric::name); }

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

void check_metrics(std::span<const std::string> metrics, std::span<const std::string_view> others) {
  std::vector<std::string_view> names;
  for (const Metric& metric : kMetrics) names.push_back(metric.name);
  names.insert(names.end(), others.begin(), others.end());
  for (const std::string& name : metrics) {
    if (std::ranges::count(names, name) == 0)
      fail<UsageError>("unknown metric '{}'; the metrics are {}", name, fmt::join(names, ", "));
  }
}

bool needs_references(const std::string& metric) {
  check_metrics({&metric, 1});
  return find_metric(metric).needs_references;
}

std::vector<Score> score(std::span<const std::string> metrics, std::span<const std::string> hypotheses,
                         std::span<const std::vector<std::string>> references, const ScoreOptions& options) {
  assert(hypotheses.size() == references.size());
  check_metrics(metrics);
  if (hypotheses.empty()) fail("there is nothing to score");

  const bool compares = std::ranges::any_of(metrics, needs_references);
  std::vector<Segment> corpus(hypotheses.size());
  for (size_t i = 0; i < corpus.size(); ++i) {
    if (compares && references[i].empty()) fail("hypothesis {} has no reference", i + 1);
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
