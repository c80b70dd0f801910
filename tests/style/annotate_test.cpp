#include "tasks/style/annotate.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "runtime/devices.h"
#include "runtime/error.h"
#include "tasks/style/factors.h"
#include "tests/style/voice.h"
#include "tests/support/support.h"

namespace stapes {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

class Annotate : public testing::Test {
 protected:
  struct Stopper : test::Notes {
    bool should_stop() override { return polls_left-- == 0; }
    int polls_left = -1;
  };

  size_t run(const std::string& input, const std::string& output, AnnotateOptions options = {}) {
    options.output.path = folder_ / output;
    return annotate({*backend_, notes_, {}, threads_}, read_manifest(folder_ / input), options);
  }
  std::vector<Row> rows(const std::string& name) const { return read_manifest(folder_ / name); }
  std::string bytes(const std::string& name) const { return test::read_bytes(folder_ / name); }

  // Each row is the given members and the one clip.
  std::vector<Row> annotated(const std::vector<std::string>& members, const AnnotateOptions& options = {}) {
    test::Voice{}.write(folder_ / "a.wav");
    std::string lines;
    for (const std::string& row : members) lines += R"({"audio": "a.wav", )" + row + "}\n";
    folder_.write("in.jsonl", lines);
    EXPECT_EQ(run("in.jsonl", "out.jsonl", options), 0);
    return rows("out.jsonl");
  }

  // 36 men and 36 women. In each, pitch, speed and volume go through their three levels at different paces.
  static int level(int clip, int factor) { return clip / 2 / std::array{1, 3, 12}[factor] % 3; }
  void write_corpus() const {
    std::string lines = "audio,Sex\n";
    for (int i = 0; i < 72; ++i) {
      const double nudge = 1 + i * 1e-3;  // so that few are level with an edge
      test::Voice{.pitch_hz = (i % 2 == 0 ? 90 : 180) * std::pow(1.25, level(i, 0)) * nudge,
                  .syllables_per_s = 3 * std::pow(1.5, level(i, 1)) * nudge,
                  .syllables = 2,
                  .gain = 0.002 * std::pow(6, level(i, 2)),
                  .sample_rate = 8000}
          .write(folder_ / fmt::format("{}.wav", i));
      lines += fmt::format("{}.wav,{}\n", i, i % 2 == 0 ? "M" : "F");
    }
    folder_.write("corpus.csv", lines);
  }

  test::ScratchDir folder_;
  Stopper notes_;
  int threads_ = 1;
  std::unique_ptr<Backend> backend_ = open_device({.device = "cpu", .threads = 1});
};

TEST_F(Annotate, classes_are_tertiles_and_pitch_is_binned_within_each_gender) {
  write_corpus();
  ASSERT_EQ(run("corpus.csv", "out.jsonl", {.captions = 2}), 0);
  EXPECT_EQ(notes_.text, "");
  const std::vector<Row> out = rows("out.jsonl");
  ASSERT_EQ(out.size(), 72);
  constexpr std::array kLevels = {"low", "normal", "high"}, kSpeeds = {"slow", "normal", "fast"};
  for (int i = 0; i < 72; ++i) {
    const Factors expected = {{"gender", i % 2 == 0 ? "male" : "female"},
                              {"pitch", kLevels[level(i, 0)]},
                              {"speed", kSpeeds[level(i, 1)]},
                              {"volume", kLevels[level(i, 2)]}};
    EXPECT_EQ(out[i].factors, expected) << i;
    ASSERT_EQ(out[i].text.size(), 2);
    for (const std::string& caption : out[i].text) EXPECT_EQ(read_factors(caption), expected) << caption;
    EXPECT_EQ(out[i].columns()["text_source"], "generated");
  }

  // With the saved edges, a clip alone gets what it got in the corpus.
  folder_.write("one.csv", "audio,Sex\n70.wav,M\n");
  run("one.csv", "one.jsonl", {.edges = folder_ / "out.jsonl.edges.json", .captions = 2});
  EXPECT_EQ(rows("one.jsonl")[0].text, out[70].text);
  EXPECT_EQ(bytes("one.jsonl.edges.json"), bytes("out.jsonl.edges.json"));
  EXPECT_EQ(notes_.text, "");
}

TEST_F(Annotate, a_resumed_or_threaded_run_gives_the_same_and_other_settings_are_refused) {
  write_corpus();
  for (const std::string format : {".jsonl", ".csv"}) {
    const std::string whole = "whole" + format, resumed = "resumed" + format;
    threads_ = 3;
    run("corpus.csv", whole);
    threads_ = 1;
    notes_.polls_left = 1;
    EXPECT_THROW(run("corpus.csv", resumed), Interrupted);
    EXPECT_FALSE(fs::exists(folder_ / resumed));
    EXPECT_THAT(test::error_of([&] { run("corpus.csv", resumed, {.output = {.resume = true}, .seed = 1}); }),
                HasSubstr("other settings"));

    // A finished clip is not read again, from the journal or from the manifest.
    fs::rename(folder_ / "0.wav", folder_ / "away");
    for (int time = 0; time < 2; ++time) {
      EXPECT_EQ(run("corpus.csv", resumed, {.output = {.resume = true}}), 0);
      EXPECT_EQ(bytes(resumed), bytes(whole));
    }
    fs::rename(folder_ / "away", folder_ / "0.wav");
    EXPECT_FALSE(fs::exists(folder_ / (resumed + ".partial")));
  }
}

TEST_F(Annotate, a_small_corpus_is_told_of_built_in_edges_and_an_unknown_gender_is_not_named) {
  const Row row = annotated({R"("text": "he said yes to him then")"})[0];
  EXPECT_THAT(notes_.text, HasSubstr("built-in edges"));
  EXPECT_EQ(value_of(row.factors, "pitch"), "normal");
  EXPECT_EQ(row.factors.size(), 3);
  EXPECT_EQ(read_factors(row.text[0]), row.factors);
}

TEST_F(Annotate, rate_comes_from_a_transcript_that_can_be_counted) {
  const std::vector<std::string> members = {
      R"("text": "one two three four five")",
      R"("text": "Low pitch", "factors": {"transcript": "one two three four five"})",
      R"("text": "room 101 is free")",
      R"("text": "один два три")",
      R"("translation": "one two three four five")",
      R"("text": "far more words than anyone could say in so short a time as a second and a half of sound")"};
  const std::vector<Row> out = annotated(members);
  for (size_t i = 0; i < out.size(); ++i) {
    auto columns = out[i].columns();
    EXPECT_EQ(columns["rate_source"], i < 2 ? "transcript" : "sound") << i;
    const double expected = i < 2 ? 5 / std::stod(columns["speech_s"]) : std::stod(columns["acoustic_syllables_per_s"]);
    EXPECT_NEAR(std::stod(columns["syllables_per_s"]), expected, 0.005) << i;
  }
  auto forced = annotated(members, {.acoustic_rate = true})[0].columns();
  EXPECT_EQ(forced["rate_source"], "sound");
  EXPECT_EQ(forced["transcript"], "one two three four five");
}

TEST_F(Annotate, nothing_of_the_input_is_lost_and_annotating_again_gives_the_same) {
  const std::vector<Row> out =
      annotated({R"("text": "A loud low voice", "pitch_hz": 1, "factors": {"pitch": "low", "emotion": "sad"})",
                 R"("text": "She talks fast", "error": "typo")"});
  auto columns = out[0].columns();
  EXPECT_EQ(columns["input_text"], "A loud low voice");
  EXPECT_FALSE(columns.contains("transcript"));
  EXPECT_EQ(columns["input_pitch_hz"], "1");
  EXPECT_EQ(columns["input_factors"], R"({"pitch":"low","emotion":"sad"})");
  EXPECT_EQ(out[1].columns()["input_error"], "typo");
  EXPECT_EQ(value_of(out[0].factors, "pitch"), "normal");
  EXPECT_THAT(out[0].text[0], HasSubstr("The emotion is sad."));

  annotated({R"("text": "one two three four five", "factors": {"gender": "F", "accent": "Welsh"})", R"("take": 2)"});
  for (const std::string format : {".jsonl", ".csv"}) {
    run("in.jsonl", "once" + format);
    run("once" + format, "twice" + format);
    EXPECT_EQ(bytes("twice" + format), bytes("once" + format));
  }
}

TEST_F(Annotate, bad_clips_keep_their_lines_and_are_tried_again_on_resume) {
  test::Voice{}.write(folder_ / "good.wav");
  test::Voice{.gain = 0}.write(folder_ / "silent.wav");
  folder_.write("in.csv", "audio,text\nsilent.wav,hush\ngone.wav,\ngood.wav,\n");
  EXPECT_EQ(run("in.csv", "out.jsonl"), 2);
  EXPECT_THAT(notes_.text,
              testing::ContainsRegex("in.csv:2: .*silent.wav: the clip is silent\n.*in.csv:3: .*gone.wav"));
  const std::vector<Row> out = rows("out.jsonl");
  ASSERT_EQ(out.size(), 3);
  EXPECT_EQ(out[0].text[0], "");
  EXPECT_EQ(out[0].columns()["transcript"], "hush");
  EXPECT_EQ(out[2].factors.size(), 3);

  test::Voice{}.write(folder_ / "gone.wav");
  EXPECT_EQ(run("in.csv", "out.jsonl", {.output = {.resume = true}}), 1);
  EXPECT_EQ(rows("out.jsonl")[1].factors, out[2].factors);
}

TEST_F(Annotate, bad_options_are_refused_before_any_work) {
  folder_.write("in.csv", "audio\na.wav\n");
  EXPECT_THROW(run("in.csv", "out.jsonl", {.captions = 0}), UsageError);
  for (const char* json : {"{}", R"({"pitch_hz": [2, 1]})", R"({"pitch_hz": ["1", 2]})"}) {
    EXPECT_THAT(test::error_of([&] { run("in.csv", "out.jsonl", {.edges = folder_.write("e.json", json)}); }),
                testing::ContainsRegex("e.json: pitch_hz is .*two rising numbers"));
  }
  EXPECT_FALSE(fs::exists(folder_ / "out.jsonl.partial"));
}

}  // namespace
}  // namespace stapes
