#include "tasks/style/probe.h"

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "kernels/cpu/thread_pool.h"
#include "runtime/error.h"
#include "runtime/files/json.h"
#include "tasks/manifest_run.h"
#include "tasks/metrics/metrics.h"
#include "tasks/metrics/wordnet.h"
#include "tasks/style/factors.h"
#include "tasks/style/linear_classifier.h"
#include "tasks/style/transcripts.h"
#include "tasks/svg_chart.h"

namespace stapes {
namespace {

using Json = nlohmann::ordered_json;

struct Split {
  std::span<const Row> rows;
  std::vector<bool> is_captioned;
  std::vector<Factors> labels;
  std::vector<SpeechVector> vectors;

  Split(std::span<const Row> all, const FactorValues& known) : rows(all), is_captioned(are_captioned(all)) {
    // A transcript that says "he" says nothing of its speaker.
    for (size_t i = 0; i < rows.size(); ++i)
      labels.push_back((is_captioned[i] ? factors_of : stated_factors)(rows[i], known));
  }

  std::string name() const { return rows.front().origin.file ? *rows.front().origin.file : rows.front().audio; }

  std::set<std::string> values_of(std::string_view factor) const {
    std::set<std::string> values;
    for (size_t i = 0; i < rows.size(); ++i) {
      const std::optional<std::string> value = value_of(labels[i], factor);
      if (value && (vectors.empty() || vectors[i].error.empty())) values.insert(*value);
    }
    return values;
  }

  size_t listen(const ProbedAdapter& adapter, Reporter& reporter) {
    vectors = adapter.vectors(rows);
    size_t failures = 0;
    for (const SpeechVector& vector : vectors) {
      if (vector.error.empty()) continue;
      reporter.note("stapes: " + vector.error);
      ++failures;
    }
    return failures;
  }
};

// Those with two classes to learn and a label to test on.
std::vector<std::string> choose_factors(const FactorValues& known, const Split& train, const Split& test) {
  Factors chosen;
  for (const auto& [name, values] : known) {
    if (train.values_of(name).size() > 1 && !test.values_of(name).empty()) chosen.emplace_back(name, "");
  }
  if (chosen.empty()) {
    fail(R"({}: no factor has two values among its usable clips and a value in {}; rows need a style caption, or )"
         R"(factors such as {{"pitch": "low"}}, which annotate writes)",
         train.name(), test.name());
  }
  sort_factors(chosen);
  std::vector<std::string> names(chosen.size());
  std::ranges::transform(chosen, names.begin(), &Factors::value_type::first);
  return names;
}

size_t count_shared_speakers(std::span<const Row> train, std::span<const Row> test) {
  std::set<std::string_view> unseen;
  for (const Row& row : test) unseen.insert(row.speaker);
  unseen.erase("");
  size_t shared = 0;
  for (const Row& row : train) shared += unseen.erase(row.speaker);
  return shared;
}

struct Outcome {
  std::vector<std::optional<bool>> is_right;  // for each test row; absent where it has no label
  size_t trained = 0, tested = 0, right = 0, majority_right = 0;
  bool has_converged = false;

  double percent(size_t count) const { return 100.0 * static_cast<double>(count) / static_cast<double>(tested); }
};

Outcome probe_factor(const std::string& factor, const Split& train, const Split& test, double l2) {
  const std::set<std::string> values = train.values_of(factor);
  const std::vector<std::string> classes(values.begin(), values.end());
  std::vector<LinearClassifier::Example> examples;
  std::vector<size_t> counts(classes.size());
  for (size_t i = 0; i < train.rows.size(); ++i) {
    const std::optional<std::string> value = value_of(train.labels[i], factor);
    if (!value || !train.vectors[i].error.empty()) continue;
    examples.push_back(
        {train.vectors[i].values, static_cast<int>(std::ranges::find(classes, *value) - classes.begin())});
    ++counts[examples.back().label];
  }
  const LinearClassifier classifier(examples, static_cast<int>(classes.size()), l2);
  const std::string& commonest = classes[std::ranges::max_element(counts) - counts.begin()];

  Outcome outcome{.trained = examples.size(), .has_converged = classifier.has_converged()};
  for (size_t i = 0; i < test.rows.size(); ++i) {
    std::optional<bool>& is_right = outcome.is_right.emplace_back();
    const std::optional<std::string> value = value_of(test.labels[i], factor);
    if (!value) continue;
    is_right = test.vectors[i].error.empty() && classes[classifier.predict(test.vectors[i].values)] == *value;
    ++outcome.tested;
    outcome.right += *is_right ? 1 : 0;
    outcome.majority_right += commonest == *value ? 1 : 0;
  }
  return outcome;
}

Json accuracies(std::span<const std::string> factors, std::span<const Outcome> outcomes) {
  Json report;
  double accuracy = 0, baseline = 0;
  for (size_t i = 0; i < factors.size(); ++i) {
    const Outcome& o = outcomes[i];
    report["factors"][factors[i]] = {{"accuracy", o.percent(o.right)},
                                     {"majority", o.percent(o.majority_right)},
                                     {"train_clips", o.trained},
                                     {"test_clips", o.tested}};
    accuracy += o.percent(o.right);
    baseline += o.percent(o.majority_right);
  }
  report["mean"] = accuracy / static_cast<double>(factors.size());
  report["mean_majority"] = baseline / static_cast<double>(factors.size());
  return report;
}

// Only rows with a caption and every label count, so that "all right" means the same for each.
Json meteor_by_factors_right(const ProbedAdapter& adapter, const Split& test, std::span<const Outcome> outcomes,
                             Reporter& reporter, size_t& failures) {
  std::vector<Row> rows;
  std::vector<size_t> indices;
  for (size_t i = 0; i < test.rows.size(); ++i) {
    const auto is_labelled = [&](const Outcome& outcome) { return outcome.is_right[i].has_value(); };
    if (!test.is_captioned[i] || !test.vectors[i].error.empty() || !std::ranges::all_of(outcomes, is_labelled))
      continue;
    rows.push_back(test.rows[i]);
    indices.push_back(i);
  }
  struct Group {
    std::vector<std::string> captions;
    std::vector<std::vector<std::string>> references;
  };
  std::vector<Group> groups(outcomes.size() + 1);
  const std::vector<Transcript> captions = adapter.captions(rows);
  for (size_t i = 0; i < rows.size(); ++i) {
    if (!captions[i].error.empty()) {
      reporter.note("stapes: " + captions[i].error);
      ++failures;
    }
    Group& group = groups[std::ranges::count_if(outcomes, [&](const Outcome& o) { return *o.is_right[indices[i]]; })];
    group.captions.push_back(captions[i].text);
    group.references.push_back(rows[i].text);
  }
  Json table = Json::array();
  for (const Group& group : groups) {
    Json line = {{"right", table.size()}, {"clips", group.captions.size()}, {"meteor", nullptr}};
    if (!group.captions.empty()) {
      line["meteor"] = score(std::array{std::string("meteor")}, group.captions, group.references).front().value;
    }
    table.push_back(std::move(line));
  }
  return table;
}

std::string meteor_plot_svg(const Json& table) {
  SvgChart chart({"factors that the probe gets right", -0.5, static_cast<double>(table.size()) - 0.5},
                 {"mean METEOR", 0, 1.05});
  for (int fifth = 0; fifth <= 5; ++fifth) chart.y_tick(fifth / 5.0, fmt::format("{:.1f}", fifth / 5.0));
  std::vector<SvgChart::Point> points;
  for (const Json& line : table) {
    chart.x_tick(line["right"], fmt::format("{} (n = {})", line["right"].dump(), line["clips"].dump()));
    if (!line["meteor"].is_null()) points.push_back({line["right"], line["meteor"]});
  }
  chart.line(points, SvgChart::kBlue);
  for (const SvgChart::Point& point : points) {
    chart.dot(point, SvgChart::kBlue);
    chart.label_above(point, fmt::format("{:.3f}", point.y));
  }
  return chart.svg();
}

}  // namespace

ProbeResult probe(const ProbedAdapter& adapter, std::span<const Row> train_rows, std::span<const Row> test_rows,
                  const ProbeOptions& options, Reporter& reporter, int threads) {
  if (!std::isfinite(options.l2) || options.l2 <= 0)
    fail<UsageError>("l2 is {}, expected a number above 0", options.l2);
  const FactorValues known = factor_values(train_rows, &reporter);
  Split train(train_rows, known), test(test_rows, known);
  choose_factors(known, train, test);  // to fail before the slow part
  const bool has_captions = std::ranges::count(test.is_captioned, true) > 0;
  if (!options.plot.empty() && !has_captions) {
    fail("{}: its texts are not style captions, so there is no METEOR to plot; annotate writes some", test.name());
  }
  const size_t shared_speakers = count_shared_speakers(train_rows, test_rows);
  if (shared_speakers > 0) {
    reporter.note(fmt::format("warning: {} and {} share {} of their speakers, which flatters the accuracy",
                              train.name(), test.name(), shared_speakers));
  }

  ProbeResult result{.failures = train.listen(adapter, reporter)};
  result.failures += test.listen(adapter, reporter);
  const std::vector<std::string> factors = choose_factors(known, train, test);
  std::vector<Outcome> outcomes(factors.size());
  cpu::ThreadPool(threads).for_each(std::ssize(factors), [&](int64_t i, int /*thread*/) {
    outcomes[i] = probe_factor(factors[i], train, test, options.l2);
  });
  for (const auto& [name, values] : known) {
    const size_t i = std::ranges::find(factors, name) - factors.begin();
    if (i == factors.size()) {
      reporter.note(fmt::format("{} is left out: it needs two values to train on, and one to test on", name));
    } else if (!outcomes[i].has_converged) {
      reporter.note(fmt::format("warning: the classifier for {} did not converge; a larger l2 would help", name));
    }
  }

  Json report = accuracies(factors, outcomes);
  report["shared_speakers"] = shared_speakers;
  if (has_captions) {
    const Json table = meteor_by_factors_right(adapter, test, outcomes, reporter, result.failures);
    if (!options.plot.empty()) write_file(options.plot, meteor_plot_svg(table));
    report["meteor_by_factors_right"] = table;
    if (!WordNet::is_installed()) report["meteor_without_wordnet"] = true;
  }
  result.json = to_text(report);
  return result;
}

ProbeResult probe(const Context& context, std::span<const Row> train, std::span<const Row> test,
                  const ProbeOptions& options) {
  const auto vectors = [&](std::span<const Row> rows) {
    return speech_vectors(context, options.adapter, options.transcribe, rows);
  };
  const auto captions = [&](std::span<const Row> rows) {
    std::vector<Transcript> transcripts;
    const std::unique_ptr<Transcriber> transcriber = Transcriber::load(context, options.adapter, options.transcribe);
    transcribe_rows(*transcriber, rows, {}, [&](size_t index, const Transcript& transcript) {
      transcripts.push_back(transcript);
      context.reporter.progress("captioning", static_cast<double>(index + 1) / static_cast<double>(rows.size()),
                                fmt::format("{} of {}", index + 1, rows.size()));
    });
    return transcripts;
  };
  return probe({vectors, captions}, train, test, options, context.reporter, context.threads);
}

}  // namespace stapes
