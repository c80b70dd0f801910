#include "tasks/style/bin_edges.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "runtime/error.h"
#include "runtime/files/file.h"
#include "runtime/files/json.h"

namespace stapes {
namespace {

struct Scale {
  std::string_view name;
  double Measurement::* value;
  std::string_view gender;         // of the clips that set its edges; empty for all
  std::array<double, 2> built_in;  // tertiles of 2,009 read English sentences from LibriSpeech test-clean
  double least_gap;                // a listener could hardly tell low from high across less
};

constexpr std::array<Scale, 5> kScales = {{
    {"pitch_hz", &Measurement::pitch_hz, "", {132, 180}, 2},
    {"female_pitch_hz", &Measurement::pitch_hz, "female", {175, 194}, 2},
    {"male_pitch_hz", &Measurement::pitch_hz, "male", {108, 129}, 2},
    {"syllables_per_s", &Measurement::syllables_per_s, "", {4.01, 4.67}, 0.1},
    {"loudness_db", &Measurement::loudness_db, "", {-24.5, -22.1}, 0.5},
}};

std::string pitch_scale_of(const Measurement& clip) {
  return clip.gender == "female" || clip.gender == "male" ? clip.gender + "_pitch_hz" : "pitch_hz";
}

}  // namespace

BinEdges::BinEdges(std::span<const Measurement> clips, Reporter& reporter) {
  std::vector<std::string> too_few;
  for (const Scale& scale : kScales) {
    std::vector<double> values;
    bool is_used = false;
    for (const Measurement& clip : clips) {
      if (scale.gender.empty() || scale.gender == clip.gender) values.push_back(clip.*scale.value);
      is_used = is_used || scale.value != &Measurement::pitch_hz || scale.name == pitch_scale_of(clip);
    }
    std::array<double, 2>& edges = edges_[scale.name] = scale.built_in;
    if (values.size() < kFewestClips) {
      if (is_used) too_few.emplace_back(scale.name);
      continue;
    }
    std::ranges::sort(values);
    edges = {values[values.size() / 3], values[values.size() - 1 - values.size() / 3]};
    if (is_used && edges[1] - edges[0] < scale.least_gap) {
      reporter.note(fmt::format("{} hardly varies (its tertiles are {} and {}), so its classes may mean little",
                                scale.name, edges[0], edges[1]));
    }
  }
  if (!too_few.empty()) {
    reporter.note(fmt::format("tertiles need {} clips, so the built-in edges, from read English, are used for {}",
                              kFewestClips, fmt::join(too_few, ", ")));
  }
}

BinEdges::BinEdges(const std::filesystem::path& file) {
  const nlohmann::json json = parse_json_object(read_file(file), file.string());
  for (const Scale& scale : kScales) {
    const nlohmann::json pair = json.value(std::string(scale.name), nlohmann::json());
    if (!pair.is_array() || pair.size() != 2 || !pair[0].is_number() || !pair[1].is_number() || pair[0] > pair[1]) {
      fail("{}: {} is {:.60}, expected two rising numbers, such as [{}]; annotate saves edges as MANIFEST.edges.json",
           file.string(), scale.name, pair.is_null() ? "missing" : pair.dump(), fmt::join(scale.built_in, ", "));
    }
    edges_[scale.name] = pair;
  }
}

std::string BinEdges::to_json() const {
  std::vector<std::string> lines;
  lines.reserve(kScales.size());
  for (const Scale& scale : kScales) {
    lines.push_back(fmt::format(R"(  "{}": [{}])", scale.name, fmt::join(edges_.at(scale.name), ", ")));
  }
  return fmt::format("{{\n{}\n}}\n", fmt::join(lines, ",\n"));
}

Factors BinEdges::classify(const Measurement& clip) const {
  const auto bin = [&](std::string_view scale, double value, const char* low, const char* high) {
    const std::array<double, 2>& edges = edges_.at(scale);
    return value < edges[0] ? low : value > edges[1] ? high : "normal";
  };
  return {{"pitch", bin(pitch_scale_of(clip), clip.pitch_hz, "low", "high")},
          {"speed", bin("syllables_per_s", clip.syllables_per_s, "slow", "fast")},
          {"volume", bin("loudness_db", clip.loudness_db, "low", "high")}};
}

}  // namespace stapes
