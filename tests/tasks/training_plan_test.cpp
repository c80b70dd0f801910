// What training decides before it computes: the dev split, the batches and the schedule.
#include <set>

#include "tasks/training/examples.h"
#include "tasks/training/feature_scale.h"
#include "tasks/training/schedule.h"
#include "tests/support/property.h"
#include "tests/support/support.h"

namespace stapes::test {
namespace {

std::vector<Example> examples_of(const std::vector<uint8_t>& frames) {
  std::vector<Example> examples;
  examples.reserve(frames.size());
  for (const uint8_t count : frames) {
    examples.push_back(
        {.sound_hash = std::to_string(examples.size()), .frames = count + 1, .targets = {{1}, {2}, {3}}});
  }
  return examples;
}

TEST(Batches, HoldEveryClipOnceWithinTheLimits) {
  EXPECT_TRUE(holds([](const std::vector<uint8_t>& frames, uint64_t seed) {
    const std::vector<Example> examples = examples_of(frames);
    std::multiset<const Example*> seen;
    for (const Batch& batch : split_into_batches(draw_epoch(examples, Random(seed)), {.clips = 4, .frames = 200})) {
      int total = 0;
      for (const Pick& pick : batch) total += (*seen.insert(pick.sound))->frames;
      RC_ASSERT(!batch.empty() && batch.size() <= 4U && (total <= 200 || batch.size() == 1U));
    }
    for (const Example& example : examples) RC_ASSERT(seen.count(&example) == 1U);
  }));
}

TEST(Batches, DrawEachCaptionInSomeEpoch) {
  const std::vector<Example> examples = examples_of({5});
  std::set<int32_t> drawn;
  for (int epoch = 0; epoch < 20; ++epoch) drawn.insert(draw_epoch(examples, Random(0).fork(epoch))[0].target->front());
  EXPECT_EQ(drawn.size(), 3U);
}

TEST(HoldOut, KeepsTheClipsOfOneImageTogether) {
  std::vector<Example> train = examples_of(std::vector<uint8_t>(100, 1));
  for (size_t i = 0; i < train.size(); ++i) train[i].row.image = std::to_string(i % 20);
  const std::vector<Example> dev = hold_out(train, Random(0));
  EXPECT_EQ(dev.size(), 10U);
  EXPECT_EQ(train.size(), 90U);
  for (const Example& held : dev) {
    for (const Example& kept : train) ASSERT_NE(held.row.image, kept.row.image);
  }
}

TEST(FeatureScale, FoldsIntoTheProjection) {
  const Features raw{2, 3, {101, 0, 7, 103, 8, 7}};
  const FeatureScale scale({&raw, 1}, raw.width);
  Features standardized = raw;
  scale.standardize(standardized, 0, Random(0));
  EXPECT_TRUE(is_close(standardized.values, std::array<float, 6>{-1, -1, 0, 1, 1, 0}, 1e-6));

  std::array<float, 4> layer = {2, 3, 5, 10};
  const Matrix weight{layer.data(), DType::f32, 1, 3};
  const Matrix bias{&layer[3], DType::f32, 1, 1};
  scale.fold(weight, bias);
  EXPECT_FLOAT_EQ(103 * layer[0] + 8 * layer[1] + 7 * layer[2] + layer[3], 2 + 3 + 10);
  scale.unfold(weight, bias);
  EXPECT_TRUE(is_close(layer, std::array<float, 4>{2, 3, 5, 10}, 1e-6));
}

TEST(Schedule, RisesThenFallsToZero) {
  const Schedule schedule({.steps = 100, .warmup = 9}, 1, 10, 1);
  EXPECT_FLOAT_EQ(schedule.learning_rate({.step = 0}), 0.1F);
  EXPECT_FLOAT_EQ(schedule.learning_rate({.step = 9}), 1);
  EXPECT_FLOAT_EQ(schedule.learning_rate({.step = 99}), 1 / 91.F);
  EXPECT_LT(schedule.progress({.step = 99, .seconds = 1e9}), 1);
  EXPECT_EQ(schedule.progress({.step = 100}), 1);
}

TEST(Schedule, MinutesEndTheRunInTimeForTheFinalScores) {
  Schedule schedule({.minutes = 1, .warmup = 0}, 1, 10, 1);
  schedule.set_aside(10);
  EXPECT_LT(schedule.progress({.step = 5000, .seconds = 49}), 1);
  EXPECT_LT(schedule.learning_rate({.step = 5000, .seconds = 49}), 0.05);
  EXPECT_EQ(schedule.progress({.step = 5000, .seconds = 50}), 1);
}

TEST(Schedule, DefaultLengthSuitsSmallAndLargeSets) {
  EXPECT_EQ(Schedule({}, 1, 5, 1).steps(), 600);
  const Schedule large({}, 1, 10000, 60);
  EXPECT_EQ(large.steps(), 300000);
  EXPECT_FALSE(large.is_out_of_patience({.checks_without_gain = 10}));
  EXPECT_TRUE(large.is_out_of_patience({.checks_without_gain = 100}));
}

}  // namespace
}  // namespace stapes::test
