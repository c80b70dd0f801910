// Adapter training against a PyTorch twin.
#include "tests/backend/tiny_adapter.h"

namespace stapes::test {
namespace {

class LearnerTest : public TinyAdapterTest {
 protected:
  std::string frozen_bytes() const {
    std::string bytes;
    for (const auto& [name, stored] : decoder_->file().matrices()) {
      bytes.resize(bytes.size() + stored.bytes());
      backend().download(bytes.data() + bytes.size() - stored.bytes(), decoder_->weights().at(name).data,
                         stored.bytes());
    }
    return bytes;
  }
};

TEST_F(LearnerTest, GradientsMatchPyTorch) {
  const std::unique_ptr<Learner> learner = make_learner();
  EXPECT_NEAR(learner->accumulate(batch_of({0, 1, 2, 3}), kTokens), expected_->get("loss")[0], 1e-4);
  expect_pytorch_gradients(*learner, 1e-4);
}

TEST_F(LearnerTest, RecomputationKeepsTheGradientAndSavesMemory) {
  settings_.dropout = 0.3F;
  const std::unique_ptr<Learner> plain = make_learner();
  settings_.recompute = true;
  const std::unique_ptr<Learner> lean = make_learner();
  for (Learner* learner : {plain.get(), lean.get()}) learner->accumulate(batch_of({0, 1, 2, 3}), kTokens);
  EXPECT_TRUE(is_close(lean->read(Learner::State::gradient), plain->read(Learner::State::gradient), 1e-5));
  EXPECT_LT(lean->arena_bytes(), plain->arena_bytes());
}

TEST_F(LearnerTest, AccumulatedBatchesGiveTheGradientOfOne) {
  const std::unique_ptr<Learner> learner = make_learner();
  for (const PackedBatch& part : {batch_of({3}), batch_of({0, 2}), batch_of({1})}) learner->accumulate(part, kTokens);
  expect_pytorch_gradients(*learner, 1e-4);
}

TEST_F(LearnerTest, GradientsPassThroughF16AndInt8Layers) {
  for (const DType type : {DType::f16, DType::i8}) {
    use_decoder(type);
    const std::unique_ptr<Learner> learner = make_learner();
    learner->accumulate(batch_of({0, 1, 2, 3}), kTokens);
    // 8-bit operands, through a model whose logits are spread wide on purpose.
    expect_pytorch_gradients(*learner, 0.15);
  }
}

TEST_F(LearnerTest, FiftyStepsFollowPyTorchAndLeaveTheBaseAlone) {
  const std::string before = frozen_bytes();
  const std::unique_ptr<Learner> learner = make_learner();
  const std::array batches = {batch_of({0, 1}), batch_of({2, 3})};
  const std::vector<float> losses = expected_->get("training_losses");
  ASSERT_EQ(losses.size(), 50U);
  for (size_t step = 0; step < losses.size(); ++step) {
    const PackedBatch& batch = batches.at(step % 2);
    EXPECT_NEAR(learner->accumulate(batch, std::ssize(batch.targets)), losses[step], 0.01 * losses[step])
        << "step " << step;
    learner->update(static_cast<int64_t>(step) + 1, 1e-3F);
  }
  EXPECT_TRUE(frozen_bytes() == before);
}

TEST_F(LearnerTest, DropoutFollowsTheClipAndNotTheBatch) {
  settings_.dropout = 0.3F;
  const std::unique_ptr<Learner> learner = make_learner();
  const double together = learner->accumulate(batch_of({0, 3}), 1);
  const double apart = learner->accumulate(batch_of({3}), 1) + learner->accumulate(batch_of({0}), 1);
  EXPECT_NEAR(together, apart, 1e-5 * together);
  const std::vector<double> plain = learner->losses(batch_of({0, 3}));
  EXPECT_GT(std::abs(plain[0] + plain[1] - together), 1e-3 * together);
}

}  // namespace
}  // namespace stapes::test
