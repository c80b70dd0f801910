#include "tasks/style/prosody.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <numbers>

#include "data/audio.h"
#include "tasks/prosody_code.h"
#include "tasks/style/syllables.h"
#include "tests/style/voice.h"
#include "tests/support/property.h"
#include "tests/support/support.h"

namespace stapes {
namespace {

using test::Voice;

Prosody measure(const Voice& voice) { return measure_prosody(voice.samples(), voice.sample_rate); }

double semitones(const Prosody& prosody, double hertz) { return 12 * std::log2(prosody.pitch_hz.value_or(1) / hertz); }

nlohmann::json reference(const std::string& name) {
  return nlohmann::json::parse(test::read_bytes(test::fixture("reference/style/" + name)));
}

TEST(Prosody, loudness_is_the_level_of_the_sound_without_its_pauses_or_offset) {
  std::vector<float> sound(64000, 0.2F);
  for (int i = 16000; i < 48000; ++i) sound[i] += static_cast<float>(0.1 * std::sin(2 * std::numbers::pi * i / 80));
  // The frames at the two edges are partly silent.
  EXPECT_NEAR(measure_loudness(sound, 16000), 20 * std::log10(0.1 / std::numbers::sqrt2), 0.1);
  EXPECT_EQ(measure_loudness(sound, 16000), measure_prosody(sound, 16000).loudness_db);
}

TEST(Prosody, pitch_is_found_at_any_rate_on_a_telephone_and_in_noise) {
  for (const double hertz : {65, 98, 147, 220, 311, 466}) {
    for (const int rate : {8000, 16000, 22050, 48000}) {
      EXPECT_NEAR(semitones(measure({.pitch_hz = hertz, .syllables = 2, .sample_rate = rate}), hertz), 0, 0.25)
          << hertz << " Hz at " << rate;
    }
    EXPECT_NEAR(semitones(measure({.pitch_hz = hertz, .sample_rate = 8000, .lowest_hz = 320}), hertz), 0, 0.25)
        << hertz;

    std::vector<float> noisy = Voice{.pitch_hz = hertz}.samples();
    const std::vector<float> noise = test::random_normal(noisy.size(), 1, 0.03F);
    for (size_t i = 0; i < noisy.size(); ++i) noisy[i] += noise[i];
    EXPECT_NEAR(semitones(measure_prosody(noisy, 16000), hertz), 0, 0.25) << hertz;
  }
}

TEST(Prosody, rate_follows_the_syllables) {
  for (const double rate : {2.0, 3.5, 5.0, 7.0}) {
    // Real speech has 1.14 syllables for each peak, and the faint start and end are not counted as speech.
    const Prosody prosody = measure({.syllables_per_s = rate, .syllables = 12});
    EXPECT_NEAR(prosody.syllables_per_s.value_or(0) / rate, 1.14, 0.05) << rate;
    EXPECT_NEAR(prosody.speech_s * rate, 12, 0.4) << rate;
  }
}

TEST(Prosody, gain_changes_only_loudness) {
  const Prosody plain = measure({});
  for (const double db : {-70, -6, 15, 90}) {
    const Prosody scaled = measure({.gain = 0.1 * std::pow(10, db / 20)});
    EXPECT_NEAR(scaled.loudness_db - plain.loudness_db, db, 1e-4);
    EXPECT_NEAR(scaled.pitch_hz.value_or(0), *plain.pitch_hz, 1e-2);
    EXPECT_NEAR(scaled.syllables_per_s.value_or(0), *plain.syllables_per_s, 1e-4);
  }
}

TEST(Prosody, silence_or_hiss_at_the_ends_changes_little) {
  const std::vector<float> speech = Voice{}.samples();
  const Prosody plain = measure({});
  for (const float hiss : {1e-30F, 1e-3F}) {
    std::vector<float> padded = test::random_normal(200000, 2, hiss);
    std::ranges::copy(speech, padded.begin() + 77777);
    const Prosody prosody = measure_prosody(padded, 16000);
    // The frames fall elsewhere, so each end may move by one.
    EXPECT_NEAR(prosody.loudness_db, plain.loudness_db, 0.2);
    EXPECT_NEAR(prosody.speech_s, plain.speech_s, 0.021);
    EXPECT_NEAR(semitones(prosody, *plain.pitch_hz), 0, 0.05);
    EXPECT_NEAR(prosody.syllables_per_s.value_or(0), *plain.syllables_per_s, 0.07);
  }
}

TEST(Prosody, a_long_pause_counts_as_half_a_second) {
  const std::vector<float> phrase = Voice{}.samples();
  std::vector<float> two(2 * phrase.size() + 80000);
  std::ranges::copy(phrase, two.begin());
  std::ranges::copy_backward(phrase, two.end());
  EXPECT_NEAR(measure_prosody(two, 16000).speech_s, 2 * measure({}).speech_s + 0.5, 0.03);
}

TEST(Prosody, silence_and_noise_have_no_pitch) {
  for (const size_t size : {0, 1, 400, 16000}) {
    const Prosody silence = measure_prosody(std::vector<float>(size), 16000);
    EXPECT_EQ(silence.loudness_db, kSilenceDb);
    EXPECT_FALSE(silence.pitch_hz || silence.syllables_per_s);
  }
  const Prosody noise = measure_prosody(test::random_normal(48000, 3, 0.1F), 16000);
  EXPECT_NEAR(noise.loudness_db, -20, 0.1);
  EXPECT_FALSE(noise.pitch_hz || noise.syllables_per_s);
}

TEST(Prosody, any_samples_give_finite_numbers) {
  EXPECT_TRUE(test::holds([](const std::vector<int16_t>& pattern) {
    std::vector<float> sound(*rc::gen::inRange(0, 3000));
    const float scale = *rc::gen::element(1e-40F, 1e-9F, 1e-4F, 1.0F, 1e30F);
    for (size_t i = 0; i < sound.size() && !pattern.empty(); ++i) sound[i] = scale * pattern[i % pattern.size()];
    const Prosody p = measure_prosody(sound, *rc::gen::element(1000, 8000, 11025, 16000, 192000));
    RC_ASSERT(std::isfinite(p.loudness_db + p.pitch_hz.value_or(0) + p.syllables_per_s.value_or(0) + p.speech_s));
  }));
}

TEST(Prosody, real_speech_agrees_with_praat_and_with_its_transcripts) {
  if (!std::filesystem::exists(test::corpus("english-asr"))) GTEST_SKIP() << "the english-asr corpus is absent";
  const nlohmann::json clips = reference("clips.json");
  double near = 0, rate_error = 0;
  for (const nlohmann::json& clip : clips) {
    const Prosody p =
        measure_prosody(load_audio(test::corpus("english-asr") / clip["audio"].get<std::string>()), 16000);
    near += std::abs(semitones(p, clip["pitch_hz"])) < 1 ? 1 : 0;
    rate_error += std::abs(p.syllables_per_s.value_or(0) * p.speech_s / clip["syllables"].get<double>() - 1);
  }
  // Two trackers call different frames voiced, and Praat's makes octave errors of its own.
  EXPECT_GE(near / static_cast<double>(clips.size()), 0.9);
  EXPECT_LE(rate_error / static_cast<double>(clips.size()), 0.12);
}

TEST(Syllables, english_agrees_with_cmudict) {
  const nlohmann::json expected = reference("syllables.json");
  for (const auto& [text, count] : expected.items())
    EXPECT_EQ(count_syllables(text, "en-US"), count.get<int>()) << text;
}

TEST(Syllables, other_latin_spellings_are_counted_and_the_rest_are_not) {
  EXPECT_EQ(count_syllables("la noche grande", "es"), 5);
  EXPECT_EQ(count_syllables("une petite école fermée", "fr"), 7);
  EXPECT_EQ(count_syllables("ilé ìkàwé pọ̀ju", ""), 7);
  for (const char* text : {"room 101", "привет", "今天", "", "..."}) EXPECT_FALSE(count_syllables(text, "")) << text;
}

// Trained adapters, the built-in one among them, read these very thresholds.
TEST(ProsodyCode, keeps_its_thresholds) {
  const std::vector<float> samples = Voice{.pitch_hz = 150, .syllables_per_s = 4}.samples();
  const Prosody prosody = measure_prosody(samples, 16000);
  const std::array<double, 3> places = {(prosody.loudness_db + 46) / 36,
                                        std::log(prosody.pitch_hz.value_or(0) / 75) / std::log(320.0 / 75),
                                        (prosody.syllables_per_s.value_or(0) - 1) / 7};
  const std::vector<float> all = prosody_code(samples, 16000, ProsodyInput::all);
  const std::vector<float> loudness = prosody_code(samples, 16000, ProsodyInput::loudness);
  ASSERT_EQ(all.size(), 96U);
  for (int i = 0; i < 96; ++i) {
    EXPECT_NEAR(all[i], std::tanh(31 * places.at(i / 32) - i % 32), 1e-6) << i;
    EXPECT_EQ(loudness.at(i), i < 32 ? all[i] : 0) << i;
  }
}

}  // namespace
}  // namespace stapes
