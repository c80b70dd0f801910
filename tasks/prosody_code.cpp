#include "tasks/prosody_code.h"

#include <cmath>

#include "tasks/style/prosody.h"

namespace stapes {
namespace {

constexpr int kSteps = kProsodyWidth / 3;

// One soft threshold for each step from `least` to `most`. A class edge is then a single weight to learn, and a value
// beyond all that training saw reads as the extreme that it did see.
void write_thermometer(double value, double least, double most, float* code) {
  const double place = (value - least) / (most - least) * (kSteps - 1);
  for (int step = 0; step < kSteps; ++step) code[step] = static_cast<float>(std::tanh(place - step));
}

}  // namespace

std::vector<float> prosody_code(std::span<const float> samples, int sample_rate, ProsodyInput input) {
  if (input == ProsodyInput::none) return {};
  const Prosody prosody = input == ProsodyInput::all ? measure_prosody(samples, sample_rate)
                                                     : Prosody{.loudness_db = measure_loudness(samples, sample_rate)};
  std::vector<float> code(kProsodyWidth);
  write_thermometer(prosody.loudness_db, -46, -10, code.data());
  if (prosody.pitch_hz) write_thermometer(std::log(*prosody.pitch_hz), std::log(75), std::log(320), &code[kSteps]);
  if (prosody.syllables_per_s) write_thermometer(*prosody.syllables_per_s, 1, 8, &code[size_t{2} * kSteps]);
  return code;
}

}  // namespace stapes
