#include "tests/style/voice.h"

#include <gtest/gtest.h>
#include <sndfile.h>

#include <cmath>
#include <numbers>

namespace stapes::test {

std::vector<float> Voice::samples() const {
  constexpr double kPi = std::numbers::pi, kFormantHz = 600, kBandwidthHz = 150;
  std::vector<float> sound(static_cast<size_t>(syllables / syllables_per_s * sample_rate));
  for (int harmonic = 1; harmonic * pitch_hz < 1500; ++harmonic) {
    const double hertz = harmonic * pitch_hz;
    if (hertz < lowest_hz) continue;
    const double amplitude = gain * (0.5 / harmonic + 1 / (1 + std::pow((hertz - kFormantHz) / kBandwidthHz, 2)));
    for (size_t i = 0; i < sound.size(); ++i) {
      sound[i] += static_cast<float>(amplitude * std::sin(2 * kPi * hertz * static_cast<double>(i) / sample_rate));
    }
  }
  for (size_t i = 0; i < sound.size(); ++i) {
    sound[i] *= static_cast<float>(std::pow(std::sin(kPi * syllables_per_s * static_cast<double>(i) / sample_rate), 2));
  }
  return sound;
}

void Voice::write(const std::filesystem::path& wav) const {
  const std::vector<float> sound = samples();
  SF_INFO format{.samplerate = sample_rate, .channels = 1, .format = SF_FORMAT_WAV | SF_FORMAT_FLOAT};
  SNDFILE* file = sf_open(wav.c_str(), SFM_WRITE, &format);
  ASSERT_EQ(sf_write_float(file, sound.data(), std::ssize(sound)), std::ssize(sound));
  sf_close(file);
}

}  // namespace stapes::test
