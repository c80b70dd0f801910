#include "tasks/style/probe.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "tasks/style/linear_classifier.h"
#include "tests/style/voice.h"
#include "tests/support/support.h"

namespace stapes {
namespace {

using nlohmann::json;
using testing::HasSubstr;

TEST(LinearClassifier, agrees_with_scikit_learn) {
  for (const json& problem : json::parse(test::read_bytes(test::fixture("reference/style/classifiers.json")))) {
    const std::vector<std::vector<float>> inputs = problem["inputs"];
    std::vector<LinearClassifier::Example> examples(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) examples[i] = {inputs[i], problem["labels"][i]};
    const LinearClassifier classifier(examples, problem["classes"], problem["l2"]);
    EXPECT_TRUE(classifier.has_converged());
    std::vector<float> probabilities;
    for (const std::vector<float>& input : inputs) {
      for (const double p : classifier.probabilities(input)) probabilities.push_back(static_cast<float>(p));
    }
    // A loss within 1e-11 of its least leaves the weights within about the square root of that.
    EXPECT_TRUE(test::is_close(probabilities, problem["probabilities"].get<std::vector<float>>(), 2e-5));
  }
}

// The adapter hears two letters of a clip's name: whether it is a woman, and whether she is calm. "!" is a bad clip.
class Probe : public testing::Test {
 protected:
  static std::string line(const std::string& heard, const char* gender, const char* emotion, const std::string& more) {
    return fmt::format(R"({{"audio": "/{}", "factors": {{"sex": "{}", "emotion": "{}", "accent": "Welsh"}}, {}}})",
                       heard, gender, emotion, more) +
           "\n";
  }

  ProbeResult run(const std::string& test_lines, const ProbeOptions& options = {}) {
    std::string train;
    for (const std::string heard : {"fc", "fa", "mc", "ma", "fc", "fa", "mc", "fc", "!!"}) {
      train += line(heard, heard[0] == 'f' ? "F" : "M", heard[1] == 'c' ? "calm" : "angry", R"("speaker": "a")");
    }
    const auto vectors = [](std::span<const Row> rows) {
      std::vector<SpeechVector> all;
      for (const Row& row : rows) {
        all.push_back({{row.audio[1] == 'f' ? 1.0F : 0.0F, row.audio[2] == 'c' ? 50.0F : -3.0F, 4}});
        if (row.audio[1] == '!') all.back() = {.error = "unreadable"};
      }
      return all;
    };
    const auto captions = [](std::span<const Row> rows) {
      return std::vector<Transcript>(rows.size(), {.text = "she is calm"});
    };
    return probe({vectors, captions}, read_manifest(folder_.write("train.jsonl", train)),
                 read_manifest(folder_.write("test.jsonl", test_lines)), options, notes_, 2);
  }

  test::ScratchDir folder_;
  test::Notes notes_;
};

TEST_F(Probe, each_factor_is_scored_beside_its_commonest_class) {
  const std::string words = R"("text": "kids are by the door", "speaker": "b")";
  const ProbeResult result = run(line("fc", "F", "calm", words) + line("ma", "M", "angry", words) +
                                 line("mc", "M", "bored", words) + line("!!", "M", "angry", words));
  EXPECT_EQ(json::parse(result.json), json::parse(R"({"factors": {
    "gender": {"accuracy": 75, "majority": 25, "train_clips": 8, "test_clips": 4},
    "emotion": {"accuracy": 50, "majority": 25, "train_clips": 8, "test_clips": 4}},
    "mean": 62.5, "mean_majority": 25, "shared_speakers": 0})"));
  EXPECT_EQ(result.failures, 2);
  EXPECT_THAT(notes_.text, HasSubstr("accent is left out"));
  EXPECT_THAT(notes_.text, testing::Not(HasSubstr("warning")));
}

TEST_F(Probe, meteor_is_grouped_by_the_factors_right) {
  const std::string same = R"("text": "she is calm", "speaker": "a")", other = R"("text": "an angry man")";
  const ProbeResult result =
      run(line("fc", "F", "calm", same) + line("ma", "M", "angry", other) + line("fc", "M", "angry", other),
          {.plot = folder_ / "plot.svg"});
  const json table = json::parse(result.json)["meteor_by_factors_right"];
  ASSERT_EQ(table.size(), 3);
  EXPECT_EQ(table[0], json::parse(R"({"right": 0, "clips": 1, "meteor": 0})"));
  EXPECT_EQ(table[1], json::parse(R"({"right": 1, "clips": 0, "meteor": null})"));
  // Three matched words in one chunk, and a caption that matches nothing.
  EXPECT_NEAR(table[2]["meteor"].get<double>(), (1 - 0.5 / 27) / 2, 1e-9);
  EXPECT_THAT(test::read_bytes(folder_ / "plot.svg"), testing::AllOf(HasSubstr("2 (n = 2)"), HasSubstr(">0.491<")));
  EXPECT_THAT(notes_.text, HasSubstr("share 1 of their speakers"));
}

TEST_F(Probe, a_test_set_that_cannot_serve_is_refused) {
  const std::string transcript = R"("text": "he went home")";
  EXPECT_THAT(test::error_of([&] { run(R"({"audio": "/fc", )" + transcript + "}"); }), HasSubstr("no factor has two"));
  EXPECT_THAT(test::error_of([&] { run(line("fc", "F", "calm", transcript), {.plot = folder_ / "plot.svg"}); }),
              HasSubstr("not style captions"));
  EXPECT_THAT(test::error_of([&] { run(line("fc", "F", "calm", transcript), {.l2 = 0}); }), HasSubstr("l2 is 0"));
}

}  // namespace
}  // namespace stapes
