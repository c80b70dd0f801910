// Real weights against transformers. The tests download nothing: they skip unless the hub's cache has the models.
#include <fmt/core.h>

#include "convert/convert.h"
#include "runtime/error.h"
#include "tasks/encoder.h"
#include "tests/backend/tiny_models.h"
#include "tests/support/scoped_variable.h"

namespace stapes::test {
namespace {

std::vector<float> every(size_t step, size_t run, std::span<const float> values) {
  std::vector<float> sample;
  for (size_t at = 0; at < values.size(); at += step * run)
    std::ranges::copy(values.subspan(at, run), std::back_inserter(sample));
  return sample;
}

class PublishedTest : public BackendTest {
 protected:
  void load(const std::string& id) {
    const ScopedVariable offline("HF_HUB_OFFLINE", "1");
    const std::string error = error_of([&] { convert(id, folder_ / "model", DType::f32); });
    if (error.find("HF_HUB_OFFLINE") != std::string::npos)
      GTEST_SKIP() << id << " is not in the hub's cache; stapes info with that name fetches it";
    ASSERT_EQ(error, "no error");
    model_.emplace(Context{backend(), quiet_}, ModelFile(folder_ / "model"));
  }

  void expect_close(std::span<const float> actual, const std::string& name) const {
    const testing::AssertionResult result = is_close(actual, expected_.get(name), 1e-3);
    EXPECT_TRUE(result) << name;
    RecordProperty(name, result.message());
  }

  ScratchDir folder_;
  Reporter quiet_;
  Expected expected_{"published/expected.safetensors"};
  std::optional<Model> model_;
};

TEST_F(PublishedTest, Wav2Vec2StatesAndLogitsMatchTransformers) {
  load("facebook/wav2vec2-base-960h");
  if (!model_) return;
  Encoder encoder(*model_, [&](Graph& g, std::span<const Value> states) {
    for (size_t layer = 0; layer < states.size(); ++layer) g.output(fmt::format("hidden.{}", layer), states[layer]);
    return model_->encoder().ctc_logits(g, states.back());
  });
  encoder.run(std::array{Clip{expected_.get("waveform")}});
  for (int layer = 0; layer <= 12; ++layer) {
    const std::string name = fmt::format("hidden.{}", layer);
    expect_close(every(16, 768, encoder.program().read<float>(name)), name);
  }
  expect_close(encoder.program().read<float>("result"), "ctc_logits");
}

TEST_F(PublishedTest, Gpt2LogitsAndSearchesMatchTransformers) {
  load("openai-community/gpt2");
  if (!model_) return;
  expect_close(every(41, 1, logits_of(*model_, expected_.get<int32_t>("ids"))), "logits");
  expect_searches(*model_, "published/searches.json");
}

TEST_F(PublishedTest, SmolLm2LogitsAndSearchesMatchTransformers) {
  load("HuggingFaceTB/SmolLM2-135M-Instruct");
  if (!model_) return;
  expected_ = Expected("published/smollm2.safetensors");
  expect_close(every(41, 1, logits_of(*model_, expected_.get<int32_t>("ids"))), "logits");
  expect_searches(*model_, "published/smollm2-searches.json");
}

TEST_F(PublishedTest, RobertaStatesMatchTransformers) {
  load("FacebookAI/roberta-base");
  if (!model_) return;
  expected_ = Expected("published/roberta.safetensors");
  const auto states = states_of(*model_, {expected_.get<int32_t>("ids")});
  for (int layer = 0; layer <= 12; ++layer)
    expect_close(every(7, 1, states.at(layer)), fmt::format("hidden.{}", layer));
}

}  // namespace
}  // namespace stapes::test
