#include <gmock/gmock.h>

#include <set>

#include "tasks/metrics/metrics.h"
#include "tasks/metrics/porter_stemmer.h"
#include "tasks/metrics/wordnet.h"
#include "tests/support/property.h"
#include "tests/support/scoped_variable.h"
#include "tests/support/tokenizers.h"

namespace stapes {
namespace {

using nlohmann::json;
using Texts = std::vector<std::string>;

double meteor_of(const std::string& hypothesis, const Texts& references,
                 Normalization normalization = Normalization::basic) {
  return score(Texts{"meteor"}, Texts{hypothesis}, std::vector<Texts>{references}, {normalization}).front().value;
}

TEST(Meteor, stems_equal_nltks) {
  const json reference = test::text_reference("meteor.json");
  for (const auto& [word, stem] : reference["stems"].items()) EXPECT_EQ(porter_stem(word), stem.get<std::string>());
}

TEST(Meteor, synonyms_and_scores_equal_nltks) {
  if (!WordNet::is_installed()) GTEST_SKIP() << "wordnet-base is not installed";
  const json reference = test::text_reference("meteor.json");
  const WordNet wordnet;
  for (const auto& [word, expected] : reference["synonyms"].items()) {
    const Texts found = wordnet.synonyms(word);
    EXPECT_EQ(std::set(found.begin(), found.end()), expected.get<std::set<std::string>>()) << word;
  }
  for (const json& item : reference["sentences"]) {
    for (const char* name : {"none", "basic"}) {
      EXPECT_NEAR(meteor_of(item["hypothesis"], item["references"], parse_normalization(name)),
                  item[name].get<double>(), 1e-9)
          << item;
    }
  }
}

TEST(Meteor, without_wordnet_only_words_and_stems_match) {
  const test::ScratchDir empty;
  const test::ScopedVariable folder("WNSEARCHDIR", empty.path().string());
  const json reference = test::text_reference("meteor.json");
  for (const json& item : reference["sentences"]) {
    EXPECT_NEAR(meteor_of(item["hypothesis"], item["references"]), item["without_wordnet"].get<double>(), 1e-9) << item;
  }
}

TEST(Meteor, has_the_values_worked_by_hand) {
  EXPECT_NEAR(meteor_of("the cat sat on the mat", {"the cat sat on the mat"}), 1 - 0.5 / 216, 1e-12);
  EXPECT_NEAR(meteor_of("the cat sat on the mat", {"on the mat sat the cat"}), 0.5, 1e-12);
}

TEST(Meteor, any_text_scores_at_least_half_against_itself) {
  EXPECT_TRUE(test::holds([](const std::string& picks) {
    const std::string text = "a" + test::pick_pieces(picks, {"y", "ing", "ed", "s", " ", "é", "ll", "e", "-", "ion"});
    const double value = meteor_of(text, {text});
    RC_ASSERT(value >= 0.5 && value < 1);
  }));
}

TEST(Meteor, a_damaged_wordnet_is_named) {
  const test::ScratchDir dir;
  for (const std::string part : {"noun", "verb", "adj", "adv"}) {
    dir.write("index." + part, "dog n 1 0 1 0 00000099\n");
    dir.write("data." + part, "short\n");
    dir.write(part + ".exc", "\n");
  }
  const test::ScopedVariable folder("WNSEARCHDIR", dir.path().string());
  EXPECT_THAT(test::error_of([] { meteor_of("dog", {"cat"}); }), testing::HasSubstr("data.noun: not a WordNet"));
}

TEST(Distinct1, pools_the_words_of_all_hypotheses) {
  const auto distinct = [](const Texts& texts, Normalization normalization) {
    return score(Texts{"distinct1"}, texts, std::vector<Texts>(texts.size()), {normalization}).front().value;
  };
  EXPECT_DOUBLE_EQ(distinct({"A low voice.", "a loud voice", ""}, Normalization::basic), 4.0 / 6);
  EXPECT_DOUBLE_EQ(distinct({"A low voice.", "a loud voice"}, Normalization::none), 1);
  EXPECT_DOUBLE_EQ(distinct({""}, Normalization::basic), 0);
}

}  // namespace
}  // namespace stapes
