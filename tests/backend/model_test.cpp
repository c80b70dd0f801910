// Whole models against what transformers computes from the same checkpoints.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <cmath>

#include "tasks/encoder.h"
#include "tests/backend/tiny_models.h"

namespace stapes::test {
namespace {

// f32 differs only in the order of its sums. The rest round weights and operands to 8 bits or so, through a dozen
// layers.
double tolerance(DType type) { return type == DType::f32 ? 1e-4 : 5e-2; }

class EncoderTest : public TinyModelTest, public testing::WithParamInterface<std::string> {
 protected:
  void expect_transformers_states(DType type) {
    const Model model = load(GetParam(), type);
    const Expected expected("models/" + GetParam() + "/expected.safetensors");
    ASSERT_EQ(model.encoder().ctc_vocabulary > 0, expected.has("logits.0"));
    std::vector<std::string> names;  // with {} for the clip
    Encoder encoder(model, [&](Graph& g, std::span<const Value> states) {
      for (size_t layer = 0; layer < states.size(); ++layer)
        g.output(names.emplace_back(fmt::format("hidden.{{}}.{}", layer)), states[layer]);
      g.output(names.emplace_back("output.{}"), states.back());
      if (expected.has("logits.0"))
        g.output(names.emplace_back("logits.{}"), model.encoder().ctc_logits(g, states.back()));
      return states.back();
    });
    // transformers ran each clip alone.
    encoder.run(std::array{Clip{expected.get("waveform.0")}, Clip{expected.get("waveform.1")}});

    for (const std::string& name : names) {
      std::vector<float> both = expected.get(fmt::format(fmt::runtime(name), 0));
      for (const float value : expected.get(fmt::format(fmt::runtime(name), 1))) both.push_back(value);
      EXPECT_TRUE(is_close(encoder.program().read<float>(name), both, tolerance(type)))
          << name << " in " << name_of(type);
    }
  }
};

TEST_P(EncoderTest, PackedClipsMatchTransformersInF32) { expect_transformers_states(DType::f32); }

TEST_P(EncoderTest, SmallerTypesStayClose) {
  for (const DType type : {DType::f16, DType::bf16, DType::i8}) expect_transformers_states(type);
}

INSTANTIATE_TEST_SUITE_P(Models, EncoderTest,
                         testing::Values("wav2vec2-group-ctc", "xlsr-layer", "hubert-group", "hubert-layer-ctc"));

using ModelTest = TinyModelTest;

TEST_F(ModelTest, Gpt2LogitsMatchTransformers) {
  const Expected expected("models/gpt2/expected.safetensors");
  const std::vector<int32_t> ids = expected.get<int32_t>("ids");
  for (const DType type : {DType::f32, DType::f16, DType::bf16, DType::i8}) {
    EXPECT_TRUE(is_close(logits_of(load("gpt2", type), ids), expected.get("logits"), tolerance(type))) << name_of(type);
  }
}

TEST_F(ModelTest, NanOrOverflowIsAnErrorThatNamesTheLayer) {
  const Model model = load("xlsr-layer");
  for (const auto& [value, layer] :
       {std::pair{NAN, "blocks.0.feed_forward.up (linear)"}, {1e30F, "blocks.1.attention.norm (layer_norm)"}}) {
    Weights weights = model.weights();
    std::vector<float> bias(48);
    bias[7] = value;
    weights.share(backend(), "blocks.0.feed_forward.up.bias", {bias.data(), DType::f32, 1, 48});
    Encoder encoder(model, [](Graph&, std::span<const Value> states) { return states.back(); });
    encoder.program().bind(weights);
    EXPECT_THAT(error_of([&] { encoder.run(std::array{Clip{random_normal(800, 1)}}); }), testing::HasSubstr(layer));
  }
}

}  // namespace
}  // namespace stapes::test
