#include "tasks/evaluate.h"

#include <unordered_map>

#include "runtime/error.h"

namespace stapes {

std::vector<std::string> match_by_id(std::span<const Row> hypotheses, std::span<const Row> references,
                                     Reporter& reporter) {
  std::unordered_map<std::string_view, const Row*> by_id;
  for (const Row& row : hypotheses) by_id[row.id] = &row;

  std::vector<std::string> texts;
  texts.reserve(references.size());
  for (const Row& reference : references) {
    const auto found = by_id.find(reference.id);
    if (found == by_id.end()) {
      fail("{}: {} has no row with the id \"{}\"", reference.where(), *hypotheses.front().origin.file, reference.id);
    }
    const Row& hypothesis = *found->second;
    if (hypothesis.text.size() > 1) {
      fail("{}: a hypothesis is one text, but this has {}; the hypotheses come first, then the references",
           hypothesis.where(), hypothesis.text.size());
    }
    texts.push_back(hypothesis.text.empty() ? "" : hypothesis.text.front());
  }
  if (hypotheses.size() > references.size()) {
    reporter.note(
        fmt::format("{} hypotheses have no reference, and are left out", hypotheses.size() - references.size()));
  }
  return texts;
}

std::string score_as_json(std::span<const std::string> metrics, std::span<const std::string> hypotheses,
                          std::span<const Row> references, const ScoreOptions& options) {
  std::vector<std::vector<std::string>> texts;
  texts.reserve(references.size());
  for (const Row& row : references) texts.push_back(row.text);

  std::string members;
  for (const Score& result : score(metrics, hypotheses, texts, options)) {
    members += fmt::format("{}\"{}\": {:.4f}", members.empty() ? "" : ", ", result.metric, result.value);
  }
  return "{" + members + "}";
}

}  // namespace stapes
