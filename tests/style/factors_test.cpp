#include "tasks/style/factors.h"

#include <fmt/core.h>

#include <set>

#include "tasks/style/captions.h"
#include "tests/support/property.h"
#include "tests/support/support.h"

namespace stapes {
namespace {

const FactorValues kKnown = {{"accent", {"New Zealand", "Scottish", "neutral"}},
                             {"age_group", {"20", "middle aged", "young"}},
                             {"emotion", {"angry", "calm", "neutral", "very angry"}},
                             {"gender", {"female", "male", "nonbinary"}},
                             {"intensity", {"high", "normal", "strong"}},
                             {"pitch_range", {"low", "wide"}},
                             {"smiling", {"no", "yes"}},
                             {"voice_quality", {"loud", "manly", "soft"}}};

std::string summary(const Factors& factors) {
  std::string text;
  for (const auto& [name, value] : factors) text += fmt::format("{}{}={}", text.empty() ? "" : " ", name, value);
  return text;
}

using Cases = std::vector<std::pair<std::string, std::string>>;

void expect_readings(const Cases& cases, const FactorValues& known = {}) {
  for (const auto& [caption, expected] : cases) EXPECT_EQ(summary(read_factors(caption, known)), expected) << caption;
}

std::vector<Row> rows_of(const std::string& lines) {
  const test::ScratchDir folder;
  return read_manifest(folder.write("m.jsonl", lines));
}

TEST(ReadFactors, a_level_finds_its_noun) {
  expect_readings({
      {"a low voice", "pitch=low"},
      {"A HIGH-PITCHED male voice, low-volume, fast-paced", "gender=male pitch=high speed=fast volume=low"},
      {"Her pitch and volume are both low", "gender=female pitch=low volume=low"},
      {"Her volume, pitch, and speed are all high", "gender=female pitch=high speed=fast volume=high"},
      {"Medium pitch, speed and volume.", "pitch=normal speed=normal volume=normal"},
      {"low volume, pitch and speed are normal", "pitch=normal speed=normal volume=low"},
      {"pitch high volume low speed normal", "pitch=high speed=normal volume=low"},
      {"Pitch: high; volume: low; gender: female", "gender=female pitch=high volume=low"},
      {"The pitch of the speaker's voice is rather low", "pitch=low"},
      {"high in pitch and low in volume", "pitch=high volume=low"},
      {"a low, slow voice", "pitch=low speed=slow"},
      {"a low gentle voice", "pitch=low"},
      {"A low voice with a high pitch", "pitch=high volume=low"},
      {"The woman\u2019s voice is small and her speaking rate is moderate", "gender=female speed=normal volume=low"},
      {"a moderately paced, quiet talk", "speed=normal volume=low"},
      {"normal volumefemale", "gender=female volume=normal"},
  });
}

TEST(ReadFactors, what_is_denied_contradicted_or_said_of_something_else_is_absent) {
  expect_readings({
      {"She is not loud", "gender=female"},
      {"neither fast nor slow", "speed=normal"},
      {"It doesn't go fast or slowly", "speed=normal"},
      {"a voice that is neither high nor low in pitch", "pitch=normal"},
      {"not fast but slow", "speed=slow"},
      {"The volume is not low, and the pitch is high", "pitch=high"},
      {"A man and a woman speak fast and slowly", ""},
      {"A small human from a high school", ""},
      {"They talk slowly with normal intensity", "speed=slow"},
      {"", ""},
  });
}

TEST(ReadFactors, other_factors_are_found_by_their_own_words) {
  expect_readings(
      {
          {"She sounds angry, with normal intensity", "gender=female emotion=angry intensity=normal"},
          {"a high pitch and a high intensity", "pitch=high intensity=high"},
          {"The pitch is normal", "pitch=normal"},
          {"The pitch range is low", "pitch_range=low"},
          {"very angry, in a new zealand accent", "accent=New Zealand emotion=very angry"},
          {"not angry but calm", "emotion=calm"},
          {"neutral, no, 20", ""},
          {"a neutral accent", "accent=neutral"},
          {"a nonbinary speaker", "gender=nonbinary"},
      },
      kKnown);
}

TEST(ReadFactors, any_bytes_give_only_known_values) {
  EXPECT_TRUE(test::holds([](const std::string& picks) {
    const std::string text =
        test::pick_pieces(picks, {"low ", "normal ", "pitch ", "voice ", "and ", ", ", "is ", "not ", "her ", "fast ",
                                  "of ", "in ", "accent ", "'s", "\xFF", "speed "});
    const std::set<std::string> values = {"low", "normal", "slow", "fast", "high", "female"};
    for (const auto& [name, value] : read_factors(text, kKnown)) RC_ASSERT(values.contains(value));
  }));
}

TEST(ReadFactors, promptspeech_captions_agree_with_their_labels) {
  const auto csv = test::corpus("promptspeech/Real_training.csv");
  if (!std::filesystem::exists(csv)) GTEST_SKIP() << "the promptspeech corpus is absent";
  std::set<std::string> captions;
  int unread = 0;
  for (const Row& row : read_manifest(csv, {.columns = {{Key::text, "style_prompt"}}})) {
    if (!captions.insert(row.text.front()).second) continue;
    const Factors labels = stated_factors(row), named = read_factors(row.text.front());
    ASSERT_EQ(labels.size(), 4);
    for (const auto& [name, label] : labels) {
      EXPECT_EQ(value_of(named, name).value_or(label), label) << row.text.front();
      unread += !value_of(named, name) && label != "normal" ? 1 : 0;  // Many leave a normal factor unsaid.
    }
  }
  EXPECT_EQ(captions.size(), 154);
  EXPECT_EQ(unread, 1);  // It calls the voice fast and its speed normal.
}

TEST(Captions, every_one_is_read_back_exactly) {
  FactorValues all = kKnown;
  all["pitch"] = all["volume"] = {"high", "low", "normal"};
  all["speed"] = {"fast", "normal", "slow"};
  EXPECT_TRUE(test::holds([&](uint64_t seed) {
    Random random(seed);
    Factors factors;
    for (const auto& [name, values] : all) {
      if (!kKnown.contains(name) || random.below(3) < (name == "gender" ? 2U : 1U)) {
        factors.emplace_back(name, values[random.below(values.size())]);
      }
    }
    sort_factors(factors);
    const std::vector<std::string> captions = write_captions(factors, kMaxCaptions, random);
    RC_ASSERT(std::ssize(std::set(captions.begin(), captions.end())) == kMaxCaptions);
    for (const std::string& caption : captions) {
      RC_LOG() << caption << "\n";
      RC_ASSERT(summary(read_factors(caption, all)) == summary(factors));
    }
  }));
}

TEST(FactorsOf, spellings_become_the_usual_ones) {
  const std::vector<Row> rows = rows_of(
      R"({"factors": {"Emotion": "Calm", "energy": "Loud", "speaking_speed": "mid", "Sex": "F", "pitch": 212.5}})"
      "\n"
      R"({"gender": "male_masculine", "rate": 16000, "text": "she spoke slowly"})"
      "\n"
      R"({"factors": {"transcript": "he ran fast", "gender": "unknown"}, "text": ["She is calm", "and loud"]})");
  EXPECT_EQ(summary(factors_of(rows[0])), "gender=female speed=normal volume=high emotion=Calm");
  EXPECT_EQ(summary(factors_of(rows[0], kKnown)), "gender=female speed=normal volume=high emotion=calm");
  EXPECT_EQ(summary(factors_of(rows[0], {{"pitch", {"low"}}})), "gender=female speed=normal volume=high");
  EXPECT_EQ(summary(stated_factors(rows[1])), "gender=male");
  EXPECT_EQ(summary(factors_of(rows[1])), "gender=male speed=slow");
  EXPECT_EQ(summary(factors_of(rows[2], kKnown)), "gender=female volume=high emotion=calm");
  EXPECT_EQ(summary(stated_factors(rows[2])), "");
}

TEST(FactorValues, only_classes_are_listed) {
  std::string lines;
  for (int i = 0; i < 12; ++i) {
    lines += fmt::format(R"({{"factors": {{"sex": "{}", "mood": "{}", "take": "t{}", "snr": {}.5, "note": "{}"}}}})",
                         i % 2 == 0 ? "M" : "woman",
                         i % 3 == 0   ? "Sad"
                         : i % 3 == 1 ? "sad"
                                      : "glad",
                         i, i % 2, "far too many words for a class") +
             "\n";
  }
  EXPECT_EQ(factor_values(rows_of(lines)), (FactorValues{{"gender", {"female", "male"}}, {"mood", {"Sad", "glad"}}}));
}

}  // namespace
}  // namespace stapes
