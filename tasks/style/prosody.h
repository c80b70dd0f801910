// Loudness, pitch and speaking rate, measured from a recording alone.
#pragma once

#include <optional>
#include <span>

namespace stapes {

// The loudness of digital silence, and the least that is reported.
inline constexpr double kSilenceDb = -120;

struct Prosody {
  double loudness_db = 0;                 // RMS level of the speech, pauses aside, in dB of full scale
  std::optional<double> pitch_hz;         // the median over voiced frames; absent if there are none
  std::optional<double> syllables_per_s;  // from the peaks of the voiced energy; absent if there is no pitch
  double speech_s = 0;                    // from the first speech to the last, with no pause counted above 0.5 s
};

// samples: mono, as recorded, not normalized.
double measure_loudness(std::span<const float> samples, int sample_rate);
Prosody measure_prosody(std::span<const float> samples, int sample_rate);

}  // namespace stapes
