// Sampling and settings. Greedy and beam search are compared with transformers in tests/backend.
#include "tasks/decoding/search.h"

#include <gmock/gmock.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "tests/support/support.h"

namespace stapes::test {
namespace {

using testing::HasSubstr;

// How often each token of the distribution (0.1, 0.4, 0.2, 0.3) is drawn.
std::vector<float> frequencies(SearchSettings settings) {
  constexpr int kDraws = 20000;
  settings.kind = SearchKind::sample;
  settings.max_tokens = 1;
  const std::array ids = {0, 1, 2, 3};
  const std::array logits = {std::log(0.1F), std::log(0.4F), std::log(0.2F), std::log(0.3F)};
  std::vector<float> shares(ids.size());
  for (int draw = 0; draw < kDraws; ++draw) {
    Search search(settings, std::array{0}, 4, Random(0).fork(draw));
    search.advance(std::array{TopLogits{ids, logits, 0}});
    shares[search.result().tokens[0]] += 1.0F / kDraws;
  }
  return shares;
}

// Four standard errors of 20,000 draws.
constexpr double kSamplingNoise = 0.035;

TEST(Sampling, FollowsTheModel) {
  EXPECT_TRUE(is_close(frequencies({}), std::array{0.1F, 0.4F, 0.2F, 0.3F}, kSamplingNoise));
}

TEST(Sampling, TemperatureSharpens) {
  EXPECT_TRUE(is_close(frequencies({.temperature = 0.5F}), std::array{1 / 30.F, 16 / 30.F, 4 / 30.F, 9 / 30.F},
                       kSamplingNoise));
}

TEST(Sampling, TopKAndTopPKeepOnlyTheBest) {
  EXPECT_TRUE(is_close(frequencies({.top_k = 2}), std::array{0.F, 4 / 7.F, 0.F, 3 / 7.F}, kSamplingNoise));
  EXPECT_TRUE(
      is_close(frequencies({.top_k = 0, .top_p = 0.75F}), std::array{0.F, 4 / 9.F, 2 / 9.F, 3 / 9.F}, kSamplingNoise));
}

TEST(SearchSettings, SurviveAGenerationConfig) {
  const nlohmann::json config = to_generation_config({.kind = SearchKind::beam,
                                                      .beams = 3,
                                                      .max_tokens = 9,
                                                      .length_penalty = 0.5F,
                                                      .beam_stop = BeamStop::impossible,
                                                      .no_repeat_ngram = 2,
                                                      .end_tokens = {4, 5}});
  EXPECT_EQ(to_generation_config(read_search_settings(config, 1)), config);
}

TEST(SearchSettings, MaxLengthCountsThePrompt) {
  EXPECT_EQ(read_search_settings({{"max_length", 30}}, 12).max_tokens, 18);
}

TEST(SearchSettings, AnOptionThatIsNotImplementedIsRefusedByName) {
  EXPECT_THAT(error_of([] { read_search_settings({{"typical_p", 0.5}}, 1); }), HasSubstr("typical_p is 0.5"));
}

TEST(SearchSettings, OptionsImplyTheirSearchAndMayNotContradictIt) {
  EXPECT_EQ(override_with({}, {.beams = 3}).kind, SearchKind::beam);
  EXPECT_EQ(override_with({}, {.kind = SearchKind::beam}).beams, 5);
  EXPECT_EQ(override_with({.kind = SearchKind::beam, .beams = 5}, {.kind = SearchKind::greedy}).beams, 1);
  EXPECT_EQ(override_with({}, {.temperature = 0.7F}).kind, SearchKind::sample);
  EXPECT_THAT(error_of([] { override_with({}, {.kind = SearchKind::greedy, .beams = 4}); }),
              HasSubstr("--search beam"));
  EXPECT_THAT(error_of([] { override_with({}, {.temperature = 0}); }), HasSubstr("--temperature"));
}

}  // namespace
}  // namespace stapes::test
