// What annotate, probe and run do with a real style adapter, trained to call a low voice "he" and a high one "she".
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "tests/app/command_test.h"
#include "tests/style/voice.h"

namespace stapes::test {
namespace {

using nlohmann::json;
using testing::HasSubstr;

class StyleCommands : public CommandTest {
 protected:
  void SetUp() override {
    CommandTest::SetUp();
    std::string rows;
    for (int i = 0; i < 8; ++i) {
      Voice{.pitch_hz = (i % 2 == 0 ? 100.0 : 300.0) + i, .syllables = 1}.write(folder_ / fmt::format("{}.wav", i));
      rows += fmt::format(R"({{"audio": "{}.wav", "text": "{}", "factors": {{"sex": "{}"}}}})", i,
                          i % 2 == 0 ? "he" : "she", i % 2 == 0 ? "M" : "F") +
              "\n";
    }
    folder_.write("all.jsonl", rows);
  }

  void train(int steps) const {
    ASSERT_THAT(
        stapes(fmt::format("train --recipe style --encoder xlsr --decoder gpt2 --train all.jsonl --dev all.jsonl "
                           "--batch 8 --learning-rate 1e-2 --steps {} -o voice.stapes",
                           steps)),
        Succeeds());
  }

  json row(const std::string& manifest, size_t index) const { return json::parse(lines_of(read(manifest)).at(index)); }
};

TEST_F(StyleCommands, a_run_writes_its_factors_and_keeps_those_of_the_input) {
  train(1);
  folder_.write("bad.jsonl", read("all.jsonl") + R"({"audio": "gone.wav", "factors": {"sex": "F"}})");
  EXPECT_THAT(stapes("run voice.stapes bad.jsonl --max-tokens 2 -o bad.out.jsonl"), FailsWith(1, "gone.wav"));
  EXPECT_EQ(row("bad.out.jsonl", 8)["factors"], json::object());

  for (const std::string output : {"out.jsonl", "out.csv"}) {
    const std::string command = "run voice.stapes all.jsonl --max-tokens 2 --format json -o " + output;
    const Outcome first = stapes(command);
    const std::string manifest = read(output);
    EXPECT_TRUE(json::parse(lines_of(first.out).at(0))["factors"].is_object());
    EXPECT_EQ(stapes(command + " --resume").out, first.out);
    EXPECT_EQ(read(output), manifest);
  }

  // The input's own factors outlast any chain of runs, with and without a style adapter.
  const json given = {{"sex", "M"}};
  EXPECT_EQ(row("out.jsonl", 0)["input_factors"], given);
  ASSERT_THAT(stapes("run voice.stapes out.jsonl --max-tokens 2 -o again.jsonl"), Succeeds());
  EXPECT_EQ(row("again.jsonl", 0)["input_factors"], given);
  ASSERT_THAT(stapes("run ctc again.jsonl -o ctc.jsonl"), Succeeds());
  EXPECT_EQ(row("ctc.jsonl", 0)["factors"], given);
  EXPECT_THAT(stapes("run ctc again.jsonl -o ctc.jsonl --resume --format json").out,
              testing::Not(HasSubstr("factors")));
  ASSERT_THAT(stapes("run ctc all.jsonl -o ctc.jsonl"), Succeeds());
  ASSERT_THAT(stapes("run voice.stapes ctc.jsonl --max-tokens 2 -o last.jsonl"), Succeeds());
  EXPECT_EQ(row("last.jsonl", 0)["input_factors"], given);
}

TEST_F(StyleCommands, an_adapters_guesses_are_never_taken_for_the_truth) {
  folder_.write("run.jsonl", R"({"audio": "0.wav", "text": "She speaks.", "factors": {"gender": "female"},)"
                             R"( "factors_source": "text", "input_factors": {"gender": "male", "emotion": "calm"}})");
  EXPECT_THAT(stapes("score run.jsonl run.jsonl --metrics factors").out, HasSubstr(R"("gender": 0.0)"));
  ASSERT_THAT(stapes("annotate run.jsonl -o out.jsonl"), Succeeds());
  EXPECT_EQ(row("out.jsonl", 0)["factors"]["gender"], "male");
  EXPECT_EQ(row("out.jsonl", 0)["factors"]["emotion"], "calm");
  EXPECT_THAT(stapes("score out.jsonl out.jsonl --metrics factors").out, HasSubstr(R"("speed": 100.0)"));
}

TEST_F(StyleCommands, columns_and_captions_both_give_factors) {
  folder_.write("a.csv",
                "audio,text,sex,Emotion,age\n0.wav,He talks slowly,M,sad,old\n1.wav,She talks fast,F,glad,young\n");
  EXPECT_THAT(
      stapes("score a.csv a.csv --metrics factors,factors --factors age").out,
      testing::MatchesRegex(
          R"(\{"factors": \{"gender": 100[.0]*, "speed": 100[.0]*, "age": [.0]*, "emotion": [.0]*, "mean": 50[.0]*\}\}.)"));
  EXPECT_THAT(stapes("annotate a.csv -o b.csv --factors mood"), FailsWith(1, "a.csv: has no column 'mood'"));
}

TEST_F(StyleCommands, a_clip_that_cannot_be_measured_stops_no_later_command) {
  folder_.write("all.jsonl", read("all.jsonl") + R"({"audio": "gone.wav"})");
  EXPECT_THAT(stapes("annotate all.jsonl -o out.jsonl"), FailsWith(1, "gone.wav"));
  EXPECT_THAT(stapes("eval ctc out.jsonl --metrics factors,wer"), FailsWith(0, "left out: 1"));
  ASSERT_THAT(stapes("rephrase llama out.jsonl -o more.jsonl --bertscore-model roberta --bertscore-layer 1 "
                     "--candidates 1 --max-tokens 1"),
              Succeeds());
  EXPECT_EQ(row("more.jsonl", 8)["error"], row("out.jsonl", 8)["error"]);
}

TEST_F(StyleCommands, edited_captions_and_edges_and_a_users_columns_are_not_lost) {
  folder_.write("a.jsonl", R"({"audio": "0.wav", "text": "My words.", "text_source": "generated", "run": "mine"})");
  folder_.write("b.jsonl.edges.json", R"({"my": "edges"})");
  EXPECT_THAT(stapes("annotate a.jsonl -o b.jsonl"), FailsWith(0, R"("my": "edges")"));
  EXPECT_EQ(row("b.jsonl", 0)["input_text"], json::array({"My words."}));
  ASSERT_THAT(stapes("rephrase llama a.jsonl -o c.jsonl --bertscore-model roberta --bertscore-layer 1 --candidates 1 "
                     "--max-tokens 1"),
              Succeeds());
  EXPECT_EQ(row("c.jsonl", 0)["input_run"], "mine");

  folder_.write("clip.partial", read("0.wav"));
  EXPECT_THAT(stapes("annotate clip.partial -o clip"), FailsWith(1, "clip.partial: it is an input"));
  EXPECT_EQ(read("clip.partial"), read("0.wav"));
}

TEST_F(StyleCommands, an_adapter_names_the_perceived_gender_and_can_be_probed) {
  train(60);
  folder_.write("some.csv", "audio,gender\n0.wav,\n1.wav,\n2.wav,F\n");
  ASSERT_THAT(stapes("annotate some.csv --guess-gender voice.stapes -o out.jsonl"), Succeeds());
  EXPECT_EQ(row("out.jsonl", 0)["perceived_gender"], "male");
  EXPECT_EQ(row("out.jsonl", 1)["factors"]["gender"], "female");
  EXPECT_EQ(row("out.jsonl", 2)["factors"]["gender"], "female");
  EXPECT_FALSE(row("out.jsonl", 2).contains("perceived_gender"));
  EXPECT_THAT(stapes("annotate some.csv --guess-gender ctc -o no.jsonl"), FailsWith(1, "not a style adapter"));

  const Outcome probed = stapes("probe voice.stapes --train all.jsonl --test out.jsonl --plot plot.svg");
  ASSERT_THAT(probed, Succeeds());
  const json report = json::parse(probed.out);
  // The third clip is a low voice that the manifest calls female.
  EXPECT_DOUBLE_EQ(report["factors"]["gender"]["accuracy"].get<double>(), 200.0 / 3);
  EXPECT_EQ(report["meteor_by_factors_right"][1]["clips"], 2);
  EXPECT_THAT(read("plot.svg"), HasSubstr("1 (n = 2)"));
}

}  // namespace
}  // namespace stapes::test
