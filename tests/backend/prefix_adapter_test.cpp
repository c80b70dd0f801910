// The Q-Former and frame-stack adapters against their PyTorch twins.
#include <gmock/gmock.h>

#include <cmath>

#include "tests/backend/tiny_adapter.h"

namespace stapes::test {
namespace {

class PrefixAdapterTest : public TinyAdapterTest, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    const std::string& name = GetParam();
    expected_.emplace("tasks/" + name + ".safetensors");
    decoder_name_ = name.substr(name.find('_') + 1);
    shape_ = read_adapter_shape(name.substr(0, name.find('_')), reference_["shape"]);
    settings_ = {.start_token = 1, .factor_classes = {3}, .factor_weight = 0.5F};
    TinyAdapterTest::SetUp();
  }

  const nlohmann::json reference_ = cases("prefix_adapters")[GetParam()];
};

TEST_P(PrefixAdapterTest, GradientsMatchPyTorchWithAndWithoutRecomputation) {
  for (const bool recompute : {false, true}) {
    settings_.recompute = recompute;
    const std::unique_ptr<Learner> learner = make_learner();
    EXPECT_NEAR(learner->accumulate(batch_of({0, 1, 2, 3}), kTokens), expected_->get("loss")[0], 1e-4);
    expect_pytorch_gradients(*learner, 1e-4);
  }
}

TEST_P(PrefixAdapterTest, GradientsPassThroughInt8Layers) {
  use_decoder(DType::i8);
  const std::unique_ptr<Learner> learner = make_learner();
  learner->accumulate(batch_of({0, 1, 2, 3}), kTokens);
  // 8-bit operands, through a model whose logits are spread wide on purpose.
  expect_pytorch_gradients(*learner, 0.15);
}

TEST_P(PrefixAdapterTest, DropoutFollowsTheClipAndNotTheBatch) {
  settings_.adapter_dropout = 0.3F;
  const std::unique_ptr<Learner> learner = make_learner();
  const double together = learner->accumulate(batch_of({0, 3}), 1);
  EXPECT_NEAR(together, learner->accumulate(batch_of({3}), 1) + learner->accumulate(batch_of({0}), 1), 1e-5 * together);
  const std::vector<double> plain = learner->losses(batch_of({0, 3}));
  EXPECT_GT(std::abs(plain[0] + plain[1] - together), 1e-3 * together);
}

TEST_P(PrefixAdapterTest, RequestsAdmittedMidDecodeGiveTheTokensOfTransformers) {
  expect_reference_tokens_when_admitted_mid_decode(reference_["searches"]);
}

TEST_P(PrefixAdapterTest, NanIsBlamedOnTheAdaptersLayer) {
  const std::unique_ptr<Learner> learner = make_learner();
  learner->write(Learner::State::weights, std::vector<float>(learner->flat_size(), NAN));
  Scheduler scheduler(*decoder_, adapter_.get());
  EXPECT_THAT(error_of([&] { admit_clip(scheduler, reference_["searches"][0], learner->weights()); }),
              testing::ContainsRegex("(layer_mix|projection) .*NaN"));
  EXPECT_EQ(scheduler.cache().used(), 0);
}

INSTANTIATE_TEST_SUITE_P(Adapters, PrefixAdapterTest, testing::Values("qformer_gpt2", "qformer_llama", "stack_llama"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace stapes::test
