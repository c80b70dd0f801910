#include "tasks/evaluate.h"

#include <gmock/gmock.h>

#include "runtime/error.h"
#include "tests/support/tokenizers.h"
#include "tests/text/on_cpu.h"

namespace stapes {
namespace {

using nlohmann::json;
using testing::HasSubstr;
using Texts = std::vector<std::string>;

class Evaluate : public test::OnCpu {
 public:
  json evaluate(const EvaluateOptions& options, const Texts& hypotheses, const std::string& manifest) {
    const std::vector<Row> rows = read_manifest(dir.write("references.jsonl", manifest));
    const auto open = [&] {
      ++devices_opened;
      return context;
    };
    return json::parse(Evaluator(options, rows, *this, open).score_as_json(hypotheses));
  }

  void expect_package_scores(const BertScoreOptions& options, const json& pairs, const json& expected) {
    std::vector<TextPair> texts;
    for (const json& pair : pairs)
      texts.push_back({pair[0].get_ref<const std::string&>(), pair[1].get_ref<const std::string&>()});
    const std::vector<double> scores = BertScorer(context, options).score(texts, *this);
    // Both sides compute in f32, and differ only in the order of their sums.
    EXPECT_THAT(scores, testing::Pointwise(testing::DoubleNear(1e-5), expected.get<std::vector<double>>()))
        << options.model;
  }

  int devices_opened = 0;
};

TEST_F(Evaluate, bertscore_equals_the_packages) {
  const json reference = test::text_reference("bertscore.json");
  for (const json& item : reference["tiny"]) {
    expect_package_scores({.model = tiny(item["model"]), .layer = item["layer"].get<int>()}, reference["pairs"],
                          item["f1"]);
  }
}

#ifndef __SANITIZE_ADDRESS__  // Too large for it.
TEST_F(Evaluate, bertscore_equals_the_packages_on_published_models_at_their_default_layers) {
  const json reference = test::text_reference("bertscore.json");
  for (const json& item : reference["published"]) {
    const auto folder = test::hub_folder(item["model"]);
    if (!folder || !exists(*folder / "model.safetensors")) GTEST_SKIP() << item["model"] << " is not in the hub cache";
    expect_package_scores({.model = folder->string()}, reference["pairs"], item["f1"]);
  }
}
#endif

TEST_F(Evaluate, a_pair_has_the_same_bertscore_alone_and_among_many_batches) {
  Texts texts;
  for (int i = 0; i < 200; ++i) texts.push_back(fmt::format("voice {} of {}", i % 150, i % 3));
  std::vector<TextPair> pairs;
  pairs.reserve(texts.size());
  for (size_t i = 0; i < texts.size(); ++i) pairs.push_back({texts[i], texts[i * 7 % 40]});
  BertScorer scorer(context, {.model = tiny("roberta")});
  const std::vector<double> together = scorer.score(pairs, *this);
  for (size_t i = 0; i < pairs.size(); i += 13)
    EXPECT_NEAR(scorer.score({&pairs[i], 1}, *this).front(), together[i], 1e-6);
}

TEST_F(Evaluate, bertscore_reads_raw_text_takes_the_best_reference_and_names_its_model) {
  EvaluateOptions options{.metrics = {"bertscore"}, .bertscore = {.model = tiny("roberta")}};
  EXPECT_NEAR(evaluate(options, {"Loud."}, R"({"text": ["soft", "Loud."]})")["bertscore"].get<double>(), 1, 1e-6);
  EXPECT_THAT(notes, HasSubstr("roberta, layer 2, not rescaled"));
  const double raw = evaluate(options, {"Loud."}, R"({"text": "loud"})")["bertscore"];
  EXPECT_LT(raw, 0.999);
  options.bertscore.baseline = 0.5;
  EXPECT_NEAR(evaluate(options, {"Loud."}, R"({"text": "loud"})")["bertscore"].get<double>(), 2 * raw - 1, 2e-6);
}

TEST_F(Evaluate, bad_bertscore_options_are_refused) {
  const auto error = [&](const BertScoreOptions& options) {
    return test::error_of([&] { const BertScorer scorer(context, options); });
  };
  EXPECT_THAT(error({.model = tiny("bert"), .layer = 3}), HasSubstr("there is no layer 3"));
  EXPECT_THAT(error({.model = tiny("bert"), .rescale = true}), HasSubstr("no BERTScore baseline is known"));
  EXPECT_THAT(error({.model = tiny("bert"), .baseline = 1}), HasSubstr("between -1 and 1"));
  EXPECT_THAT(error({.model = tiny("gpt2")}), HasSubstr("text encoder"));
}

TEST_F(Evaluate, factors_come_from_the_row_or_its_text_and_one_left_out_is_wrong) {
  const json scores = evaluate({.metrics = {"factors", "distinct1"}},
                               {"A woman with a high pitch sounds calm.", "A man speaks.", "He speaks quickly."},
                               R"({"id": "a", "factors": {"gender": "female", "pitch": "high", "emotion": "calm"}}
                                  {"id": "b", "factors": {"gender": "female", "pitch": "low"}, "text": "A man."}
                                  {"id": "c", "text": "A man talks slowly."})");
  EXPECT_EQ(scores["factors"],
            json::parse(R"({"gender": 66.6667, "pitch": 50.0, "speed": 0.0, "emotion": 100.0, "mean": 54.1667})"));
  EXPECT_EQ(devices_opened, 0);
  EXPECT_FALSE(needs_reference_text(Texts{"factors", "distinct1"}));
  EXPECT_TRUE(needs_reference_text(Texts{"factors", "meteor"}));
  EXPECT_THROW(needs_reference_text(Texts{"bert"}), UsageError);
  EXPECT_THAT(test::error_of([&] { evaluate({.metrics = {"factors"}}, {"a"}, R"({"text": "two"})"); }),
              HasSubstr("references.jsonl:1"));
}

TEST_F(Evaluate, meteor_is_labelled_without_wordnet) {
  const test::ScopedVariable folder("WNSEARCHDIR", dir.path().string());
  EXPECT_EQ(evaluate({.metrics = {"meteor"}}, {"a"}, R"({"text": "a"})"),
            json({{"meteor", 0.5}, {"meteor_without_wordnet", true}}));
  EXPECT_THAT(notes, HasSubstr("install wordnet-base"));
}

}  // namespace
}  // namespace stapes
