// Where low ends and high begins, for each measurement of a voice.
#pragma once

#include "data/manifest.h"
#include "tasks/reporter.h"

namespace stapes {

struct Measurement {
  std::string gender;  // anything but male or female is unknown
  double pitch_hz = 0;
  double syllables_per_s = 0;
  double loudness_db = 0;
};

class BinEdges {
 public:
  // With fewer clips than this, a measurement keeps its built-in edges.
  static constexpr size_t kFewestClips = 30;

  // The tertiles of these clips. Notes each measurement that they are too few or too alike for.
  BinEdges(std::span<const Measurement> clips, Reporter& reporter);
  // Reads what to_json wrote.
  explicit BinEdges(const std::filesystem::path& file);

  std::string to_json() const;
  // Pitch, speed and volume. A value on an edge is normal.
  Factors classify(const Measurement& clip) const;

 private:
  std::map<std::string_view, std::array<double, 2>> edges_;
};

}  // namespace stapes
