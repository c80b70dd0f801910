// The adapter of tests/reference/make_tasks.py, on the tiny GPT-2.
#pragma once

#include "tasks/training/learner.h"
#include "tests/backend/tiny_models.h"

namespace stapes::test {

class TinyAdapterTest : public TinyModelTest {
 protected:
  static constexpr int kEncoderWidth = 32;
  static constexpr int32_t kEndToken = 299;

  void SetUp() override {
    TinyModelTest::SetUp();
    if (!IsSkipped()) use_decoder(DType::f32);
  }

  void use_decoder(DType type) {
    decoder_.emplace(load("gpt2", type));
    adapter_.emplace(AdapterShape{.encoder_width = kEncoderWidth}, decoder_->decoder().transformer);
  }

  // It starts from the weights that PyTorch started from.
  std::unique_ptr<Learner> make_learner(float dropout = 0) const {
    auto learner = std::make_unique<Learner>(
        *decoder_, *adapter_, LearnerSettings{kEndToken, dropout, {.beta2 = 0.98F, .weight_decay = 0.01F}});
    std::vector<float> flat(learner->flat_size());
    for (const auto& [name, place] : learner->unflatten(flat))
      std::ranges::copy(expected_.get("weights." + name), place.f32());
    learner->write(Learner::State::weights, flat);
    return learner;
  }

  PackedBatch batch_of(std::initializer_list<int> clips) const {
    PackedBatch batch;
    for (const int clip : clips) {
      const std::vector<float> features = expected_.get("features." + std::to_string(clip));
      const std::vector<int32_t> targets = expected_.get<int32_t>("targets." + std::to_string(clip));
      batch.frames.push_back(static_cast<int32_t>(features.size() / kEncoderWidth));
      batch.tokens.push_back(static_cast<int32_t>(targets.size()));
      batch.dropout_keys.push_back(clip);
      std::ranges::copy(features, std::back_inserter(batch.features));
      std::ranges::copy(targets, std::back_inserter(batch.targets));
    }
    return batch;
  }

  Expected expected_{"tasks/adapter.safetensors"};
  std::optional<Model> decoder_;
  std::optional<CrossAttentionAdapter> adapter_;
};

}  // namespace stapes::test
