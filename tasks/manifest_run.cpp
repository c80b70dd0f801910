#include "tasks/manifest_run.h"

#include <nlohmann/json.hpp>

#include "data/manifest_keys.h"
#include "runtime/files/json.h"

namespace stapes {
namespace {

using Json = nlohmann::ordered_json;

// Tells factors that were read from a run's text from those that came with its input.
constexpr const char* kFactorsSource = "factors_source";

bool has_own_factors(const Json& columns) {
  return columns.contains(kFactorsSource) && columns[kFactorsSource] == "text";
}

Json columns_of(const Transcript& transcript) {
  const Hypothesis& h = transcript.hypothesis;
  Json columns = {{"text", transcript.text}, {"tokens", h.tokens}, {"logprob", h.logprob}};
  columns["stop"] = !transcript.error.empty() ? "error" : h.stop == Stop::end ? "end" : "length";
  if (!transcript.error.empty()) columns["error"] = transcript.error;
  if (transcript.factors) {
    columns["factors"] = Json::object();
    for (const auto& [name, value] : *transcript.factors) columns["factors"][name] = value;
  }
  return columns;
}

Json results_of(const Transcript& transcript) {
  Json results = columns_of(transcript);
  if (transcript.factors) results[kFactorsSource] = "text";
  results["seconds"] = transcript.seconds;
  return results;
}

Transcript transcript_of(const Json& columns) {
  const Hypothesis hypothesis{Journal::cell(columns, "tokens"), Journal::cell(columns, "logprob"),
                              columns.at("stop") == "end" ? Stop::end : Stop::length};
  Transcript transcript{columns.value("text", ""), hypothesis, Journal::cell(columns, "seconds")};
  if (has_own_factors(columns)) {
    const Json factors = Journal::cell(columns, "factors");
    transcript.factors.emplace();
    for (const auto& [name, value] : factors.items()) transcript.factors->emplace_back(name, value.get<std::string>());
  }
  return transcript;
}

Json recover(const Json& columns) {
  return columns.at("stop") == "error" ? Json() : results_of(transcript_of(columns));
}

// The input's text becomes "reference", and any other column that a result would replace becomes "input_<name>".
// The output of an earlier run has been through this already, so its results are simply replaced.
void add_results(Row& row, const Json& results) {
  const Json input = Json::parse(row.origin.columns.empty() ? "{}" : row.origin.columns);
  const bool is_earlier_output = input.contains("run") && input.contains("logprob") && input.contains("stop");
  for (const auto& [written, value] : input.items()) {
    const std::string name = fold_column_name(written);
    const bool is_input = !is_earlier_output || (name == "factors" && !has_own_factors(input));
    const bool replaced = name == "reference" || (name == "text" ? row.text.empty() : results.contains(name));
    if (is_input && replaced) row.set_json("input_" + name, to_text(value));
  }
  if (is_earlier_output) {
    if (input.contains("error")) row.set("error", "");
    if (has_own_factors(input) && !results.contains("factors")) {
      row.set_json("factors", to_text(input.value("input_factors", Json())));
      row.set(kFactorsSource, "");
    }
  } else {
    if (row.text.size() == 1) row.set("reference", row.text.front());
    if (row.text.size() > 1) row.set("reference", row.text);
  }
  for (const auto& [name, value] : results.items()) row.set_json(name, to_text(value));
}

void commit(Journal& journal, std::vector<Row> rows) {
  const bool names_factors =
      std::ranges::any_of(rows, [&](const Row& row) { return has_own_factors(journal.results(row)); });
  for (Row& row : rows) {
    Json results = journal.results(row);
    // Or else a failed clip's true factors would pass for a perfect answer.
    if (names_factors && !has_own_factors(results)) {
      results.update(Json{{"factors", Json::object()}, {kFactorsSource, "text"}});
    }
    add_results(row, results);
  }
  journal.commit(rows);
}

}  // namespace

void transcribe_rows(Transcriber& transcriber, std::span<const Row> rows, const ManifestOutput& output,
                     const Transcriber::Sink& sink) {
  std::optional<Journal> journal;
  if (!output.path.empty()) journal.emplace(output, transcriber.fingerprint(), recover);
  std::vector<const Row*> remaining;
  for (const Row& row : rows) {
    if (!journal || !journal->has(row)) remaining.push_back(&row);
  }

  size_t next = 0;
  const auto catch_up = [&](const Row* end) {
    for (; rows.data() + next < end; ++next) sink(next, transcript_of(journal->results(rows[next])));
  };
  transcriber.run(remaining, [&](size_t index, const Transcript& transcript) {
    catch_up(remaining[index]);
    if (journal) journal->add(*remaining[index], results_of(transcript));
    sink(next++, transcript);
  });
  catch_up(rows.data() + rows.size());
  if (journal) commit(*journal, {rows.begin(), rows.end()});
}

std::string to_json(std::string_view id, const Transcript& transcript) {
  Json line = {{"id", id}};
  line.update(columns_of(transcript));
  return to_text(line);
}

}  // namespace stapes
