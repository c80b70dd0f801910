// Two passes. The first listens to each clip, and is journaled. The second needs the whole corpus for its edges, and
// is quick.
#include "tasks/style/annotate.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "data/audio.h"
#include "data/manifest_keys.h"
#include "data/text.h"
#include "kernels/cpu/thread_pool.h"
#include "runtime/error.h"
#include "runtime/files/hasher.h"
#include "runtime/files/json.h"
#include "tasks/outputs.h"
#include "tasks/style/bin_edges.h"
#include "tasks/style/captions.h"
#include "tasks/style/factors.h"
#include "tasks/style/prosody.h"
#include "tasks/style/syllables.h"
#include "tasks/style/transcripts.h"

namespace stapes {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kSampleRate = 16000;
constexpr double kShortestSpeechS = 0.1;  // less than any syllable
constexpr size_t kClipsPerThread = 32;    // between two writes to the journal
constexpr std::array kHeard = {"loudness_db", "pitch_hz", "acoustic_syllables_per_s", "speech_s"};
constexpr const char* kPerceivedGender = "perceived_gender";
// Text and sound differ by more than this only if the text is not what was said. A word or two may, all the same.
constexpr double kMaxRateRatio = 2;
constexpr double kRateSlackSyllables = 2;

// Classes come from the numbers as they are written, so a reader of the manifest can repeat them.
double rounded(double value) { return std::round(value * 100) / 100; }

std::string blame(const Row& row, std::string_view message) {
  return row.origin.file ? fmt::format("{}: {}", row.where(), message) : std::string(message);
}

Json listen(const Row& row) {
  Json heard;
  for (const char* name : kHeard) heard[name] = nullptr;
  try {
    const AudioOptions options{.sample_rate = kSampleRate, .offset_s = row.offset_s, .duration_s = row.duration_s};
    const Prosody prosody = measure_prosody(load_audio(row.audio, options), kSampleRate);
    heard["loudness_db"] = rounded(prosody.loudness_db);
    if (prosody.loudness_db <= kSilenceDb) fail("{}: the clip is silent", row.audio);
    if (!prosody.pitch_hz) fail("{}: the clip has no voiced speech to measure", row.audio);
    if (prosody.speech_s < kShortestSpeechS) fail("{}: the clip has under {} s of speech", row.audio, kShortestSpeechS);
    heard["pitch_hz"] = rounded(*prosody.pitch_hz);
    heard["acoustic_syllables_per_s"] = rounded(*prosody.syllables_per_s);
    heard["speech_s"] = rounded(prosody.speech_s);
  } catch (const std::exception& error) {
    heard["error"] = blame(row, error.what());
  }
  return heard;
}

Json recover(const Json& columns) {
  const auto text = [&](const char* name) { return columns.contains(name) ? columns[name].get<std::string>() : ""; };
  if (!text("error").empty()) return {};
  Json heard;
  for (const char* name : kHeard) heard[name] = Journal::cell(columns, name).get<double>();
  if (!text(kPerceivedGender).empty()) heard[kPerceivedGender] = text(kPerceivedGender);
  return heard;
}

void guess_genders(Transcriber& guesser, std::span<const Row* const> rows, std::span<Json> heard,
                   const std::string& adapter) {
  std::vector<const Row*> unknown;
  std::vector<Json*> results;
  for (size_t i = 0; i < rows.size(); ++i) {
    if (heard[i].contains("error") || value_of(stated_factors(*rows[i]), "gender")) continue;
    unknown.push_back(rows[i]);
    results.push_back(&heard[i]);
  }
  guesser.run(unknown, [&](size_t index, const Transcript& transcript) {
    if (!transcript.error.empty()) {
      (*results[index])["error"] = transcript.error;
    } else if (!transcript.factors) {
      fail("{}: it is not a style adapter, so it cannot guess a gender", adapter);
    } else if (const std::optional<std::string> gender = value_of(*transcript.factors, "gender")) {
      (*results[index])[kPerceivedGender] = *gender;
    }
  });
}

size_t listen_to_all(const Context& context, std::span<const Row> rows, const AnnotateOptions& options,
                     Transcriber* guesser, Journal& journal) {
  std::vector<const Row*> remaining;
  for (const Row& row : rows) {
    if (!journal.has(row)) remaining.push_back(&row);
  }
  cpu::ThreadPool pool(context.threads);
  size_t failures = 0;
  for (std::span<const Row* const> left = remaining; !left.empty();) {
    if (context.reporter.should_stop())
      throw Interrupted("interrupted; --resume goes on from the clips measured so far");
    const auto batch = left.first(std::min(left.size(), kClipsPerThread * pool.threads()));
    std::vector<Json> heard(batch.size());
    pool.for_each(std::ssize(batch), [&](int64_t i, int /*thread*/) { heard[i] = listen(*batch[i]); });
    if (guesser) guess_genders(*guesser, batch, heard, options.gender_adapter);
    for (size_t i = 0; i < batch.size(); ++i) {
      if (heard[i].contains("error")) {
        context.reporter.note("stapes: " + heard[i]["error"].get<std::string>());
        ++failures;
      }
      journal.add(*batch[i], std::move(heard[i]));
    }
    left = left.subspan(batch.size());
    const size_t done = rows.size() - left.size();
    context.reporter.progress("measuring", static_cast<double>(done) / static_cast<double>(rows.size()),
                              fmt::format("{} of {}", done, rows.size()));
  }
  return failures;
}

struct Annotation {
  Factors factors;
  std::optional<Measurement> measurement;  // absent for a bad clip
  bool rate_is_from_text = false;
};

std::optional<double> transcript_rate(const Row& row, const std::string& transcript, const Json& heard) {
  const std::optional<int> written = count_syllables(transcript, row.lang);
  const double seconds = heard["speech_s"];
  const double sounded = heard["acoustic_syllables_per_s"].get<double>() * seconds;
  if (!written || *written > kMaxRateRatio * sounded + kRateSlackSyllables ||
      sounded > kMaxRateRatio * *written + kRateSlackSyllables) {
    return std::nullopt;
  }
  return rounded(*written / seconds);
}

Annotation measure(const Row& row, const std::string& transcript, const Json& heard, const FactorValues& known) {
  Annotation annotation{stated_factors(row, known)};
  std::erase_if(annotation.factors, [&](const auto& factor) {
    return factor.first != "gender" && (std::ranges::count(kVoiceFactors, factor.first) > 0 || known.empty());
  });
  if (heard.contains(kPerceivedGender) && !value_of(annotation.factors, "gender")) {
    annotation.factors.emplace_back("gender", heard[kPerceivedGender]);
  }
  if (heard.contains("error")) return annotation;
  const std::optional<double> rate = transcript_rate(row, transcript, heard);
  annotation.rate_is_from_text = rate.has_value();
  annotation.measurement = {value_of(annotation.factors, "gender").value_or(""), heard["pitch_hz"],
                            rate.value_or(heard["acoustic_syllables_per_s"]), heard["loudness_db"]};
  return annotation;
}

Json results_of(const Row& row, Annotation annotation, const std::string& transcript, const Json& heard,
                const BinEdges& edges, const AnnotateOptions& options) {
  Json results = {{"text", ""}, {kTextSource, "generated"}, {"factors", Json::object()}};
  if (!transcript.empty()) results["transcript"] = transcript;
  results.update(Json{{"syllables_per_s", nullptr}, {"rate_source", nullptr}});
  if (annotation.measurement) {
    std::ranges::move(edges.classify(*annotation.measurement), std::back_inserter(annotation.factors));
    sort_factors(annotation.factors);
    const std::vector<std::string> captions = write_captions(
        annotation.factors, options.captions, Random(options.seed).fork(seed_from(Hasher().update(row.id).hex())));
    results["text"] = captions.size() == 1 ? Json(captions.front()) : Json(captions);
    results["syllables_per_s"] = annotation.measurement->syllables_per_s;
    results["rate_source"] = annotation.rate_is_from_text ? "transcript" : "sound";
  }
  for (const auto& [name, value] : annotation.factors) results["factors"][name] = value;
  results.update(heard);
  return results;
}

// A column of the input that would be lost becomes "input_<name>". An annotated manifest has been through this already,
// so of its columns only texts that were edited or rephrased since are kept.
void add_results(Row& row, const Json& results) {
  const Json input = Json::parse(row.origin.columns.empty() ? "{}" : row.origin.columns);
  std::map<std::string, std::string> cells = row.columns();
  const bool is_annotated = cells[kTextSource] == "generated";
  const bool factors_are_guessed = cells["factors_source"] == "text";
  if (factors_are_guessed) row.set("factors_source", "");
  if (!cells["rephrasings"].empty()) row.set_json("rephrasings", "[]");
  const Json& text = results["text"];
  if (is_annotated && !row.text.empty() && !row.text.front().empty() &&
      Json(row.text) != (text.is_array() ? text : Json::array({text}))) {
    row.set("input_text", row.text);
  }
  const auto is_kept = [&](const auto& factor) { return results["factors"].value(factor.first, "") == factor.second; };
  for (const auto& [name, value] : results.items()) row.set_json(name, to_text(value));
  for (const auto& [written, value] : input.items()) {
    const std::string name = fold_column_name(written);
    if (name == "error" && !results.contains(name)) row.set(name, "");
    const bool is_blank = value.is_null() || (value.is_string() && value.get<std::string>().empty());
    if (is_annotated || is_blank || (!results.contains(name) && name != "error")) continue;
    const bool survives = name == "factors" ? factors_are_guessed || std::ranges::all_of(row.factors, is_kept)
                                            : value == results.value(name == "text" ? "transcript" : name, Json());
    if (!survives) row.set_json("input_" + name, to_text(value));
  }
}

// Users may edit edges, so those that are replaced are shown once more.
void save_edges(const BinEdges& edges, const std::filesystem::path& path, Reporter& reporter) {
  if (std::filesystem::exists(path) && read_file(path) != edges.to_json()) {
    reporter.note(fmt::format("{}: replacing these edges, which --edges would have kept:\n{}", path.string(),
                              trim(read_file(path))));
  }
  write_file(path, edges.to_json());
}

}  // namespace

std::filesystem::path edges_path(const std::filesystem::path& manifest) { return manifest.string() + ".edges.json"; }

size_t annotate(const Context& context, std::span<const Row> rows, const AnnotateOptions& options) {
  if (options.captions < 1 || options.captions > kMaxCaptions) {
    fail<UsageError>("the number of captions is {}, expected 1 to {}", options.captions, kMaxCaptions);
  }
  if (!options.gender_adapter.empty() && std::ranges::count(rows, "-", &Row::audio) > 0) {
    fail<UsageError>("guessing a gender reads a clip twice, which standard input does not allow; save it to a file");
  }
  OutputRules rules;
  for (size_t i = 0; i < rows.size(); ++i) {
    const auto& file = rows[i].origin.file;
    if (file && (i == 0 || file != rows[i - 1].origin.file)) rules.inputs.emplace_back(*file);
  }
  claim_output(edges_path(options.output.path), rules);
  std::optional<BinEdges> edges;
  if (!options.edges.empty()) edges.emplace(options.edges);
  const std::unique_ptr<Transcriber> guesser =
      options.gender_adapter.empty() ? nullptr : Transcriber::load(context, options.gender_adapter, options.transcribe);

  Hasher settings;
  settings.field("annotate").field(edges ? edges->to_json() : "").field(guesser ? guesser->fingerprint() : "");
  settings.field(options.acoustic_rate ? 1 : 2).field(options.captions).field(static_cast<int64_t>(options.seed));
  Journal journal(options.output, settings.hex(), recover);
  const size_t failures = listen_to_all(context, rows, options, guesser.get(), journal);

  const FactorValues known = factor_values(rows, &context.reporter);
  const std::vector<std::string> transcripts = transcripts_of(rows);
  std::vector<Annotation> annotations;
  std::vector<Measurement> measurements;
  for (size_t i = 0; i < rows.size(); ++i) {
    annotations.push_back(
        measure(rows[i], options.acoustic_rate ? "" : transcripts[i], journal.results(rows[i]), known));
    if (annotations.back().measurement) measurements.push_back(*annotations.back().measurement);
  }
  if (!edges) edges.emplace(measurements, context.reporter);
  save_edges(*edges, edges_path(options.output.path), context.reporter);

  std::vector<Row> annotated(rows.begin(), rows.end());
  for (size_t i = 0; i < rows.size(); ++i) {
    add_results(annotated[i], results_of(rows[i], std::move(annotations[i]), transcripts[i], journal.results(rows[i]),
                                         *edges, options));
  }
  journal.commit(annotated);
  return failures;
}

}  // namespace stapes
