// A synthetic voice whose pitch, rate and level are known, and a reporter that keeps its notes.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "tasks/reporter.h"

namespace stapes::test {

struct Voice {
  double pitch_hz = 150;
  double syllables_per_s = 4;
  int syllables = 6;
  double gain = 0.1;
  int sample_rate = 16000;
  double lowest_hz = 0;  // harmonics under this are left out, as on a telephone

  std::vector<float> samples() const;
  void write(const std::filesystem::path& wav) const;
};

struct Notes : Reporter {
  void note(std::string_view line) override { text.append(line).append("\n"); }

  std::string text;
};

}  // namespace stapes::test
