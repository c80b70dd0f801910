#include "tasks/evaluate.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "data/text.h"
#include "runtime/error.h"
#include "tasks/metrics/wordnet.h"
#include "tasks/style/factor_accuracy.h"

namespace stapes {
namespace {

constexpr std::string_view kBertScore = "bertscore";
constexpr std::string_view kFactors = "factors";

bool has(std::span<const std::string> metrics, std::string_view name) { return std::ranges::count(metrics, name) > 0; }

void add_member(std::string& members, std::string_view name, std::string_view json) {
  members += fmt::format("{}{}: {}", members.empty() ? "" : ", ", json_quote(name), json);
}

std::string in_percent(double value) { return fmt::format("{:.4f}", value); }
// The same precision, on a scale that is a hundred times smaller.
std::string as_fraction(double value) { return fmt::format("{:.6f}", value); }

}  // namespace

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

bool needs_reference_text(std::span<const std::string> metrics) {
  check_metrics(metrics, std::array{kBertScore, kFactors});
  return std::ranges::any_of(metrics, [](const std::string& name) {
    return name == kBertScore || (name != kFactors && needs_references(name));
  });
}

Evaluator::Evaluator(EvaluateOptions options, std::span<const Row> references, Reporter& reporter,
                     const std::function<Context()>& context)
    : options_(std::move(options)), references_(references), reporter_(reporter) {
  if (references.empty()) fail("there is nothing to score");
  if (needs_reference_text(options_.metrics)) {
    for (const Row& row : references) {
      if (row.text.empty()) fail("{}: there is no text to score against", row.where());
    }
  }
  if (has(options_.metrics, kFactors)) {
    known_factors_ = factor_values(references, &reporter);
    true_factors_ = true_factors(references, known_factors_);
    if (std::ranges::all_of(true_factors_, &Factors::empty)) {
      fail("{}: neither this row nor any other has factors, or a text that names some", references.front().where());
    }
  }
  if (has(options_.metrics, kBertScore)) bert_scorer_ = std::make_unique<BertScorer>(context(), options_.bertscore);
}

double Evaluator::bertscore(std::span<const std::string> hypotheses) const {
  std::vector<TextPair> pairs;
  for (size_t i = 0; i < hypotheses.size(); ++i) {
    for (const std::string& reference : references_[i].text) pairs.push_back({hypotheses[i], reference});
  }
  const std::vector<double> scores = bert_scorer_->score(pairs, reporter_);
  reporter_.note("bertscore: " + bert_scorer_->description());
  double total = 0;
  std::span<const double> left = scores;
  for (const Row& row : references_) {
    total += std::ranges::max(left.first(row.text.size()));
    left = left.subspan(row.text.size());
  }
  return total / static_cast<double>(references_.size());
}

std::string Evaluator::factors_as_json(std::span<const std::string> hypotheses) const {
  std::string members;
  for (const auto& [name, accuracy] : factor_accuracies(hypotheses, true_factors_, known_factors_)) {
    add_member(members, name, in_percent(accuracy));
  }
  return "{" + members + "}";
}

std::string Evaluator::score_as_json(std::span<const std::string> hypotheses) const {
  std::vector<std::string> plain_metrics = options_.metrics;
  std::erase_if(plain_metrics, [](const std::string& name) { return name == kBertScore || name == kFactors; });
  std::vector<std::vector<std::string>> texts;
  texts.reserve(references_.size());
  for (const Row& row : references_) texts.push_back(row.text);
  const std::vector<Score> scores = score(plain_metrics, hypotheses, texts, {options_.normalization});

  std::string members;
  std::set<std::string_view> printed;
  for (const std::string& name : options_.metrics) {
    if (!printed.insert(name).second) continue;
    if (name == kBertScore) {
      add_member(members, name, as_fraction(bertscore(hypotheses)));
    } else if (name == kFactors) {
      add_member(members, name, factors_as_json(hypotheses));
    } else {
      const double value = std::ranges::find(scores, name, &Score::metric)->value;
      add_member(members, name, name == "meteor" || name == "distinct1" ? as_fraction(value) : in_percent(value));
    }
  }
  if (has(options_.metrics, "meteor") && !WordNet::is_installed()) {
    reporter_.note(fmt::format("meteor: made without WordNet, which is not in {}; install wordnet-base to match NLTK",
                               WordNet::folder().string()));
    add_member(members, "meteor_without_wordnet", "true");
  }
  return "{" + members + "}";
}

}  // namespace stapes
