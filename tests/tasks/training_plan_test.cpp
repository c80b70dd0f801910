// What training decides before it computes: the dev split, the batches and the schedule.
#include <set>

#include "tasks/training/examples.h"
#include "tasks/training/schedule.h"
#include "tests/support/property.h"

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

TEST(Schedule, RisesThenFallsToZero) {
  const Schedule schedule({.steps = 100, .learning_rate = 1, .warmup = 9}, 10, 1);
  EXPECT_FLOAT_EQ(schedule.learning_rate({.step = 0}), 0.1F);
  EXPECT_FLOAT_EQ(schedule.learning_rate({.step = 9}), 1);
  EXPECT_FLOAT_EQ(schedule.learning_rate({.step = 99}), 1 / 91.F);
  EXPECT_LT(schedule.progress({.step = 99, .seconds = 1e9}), 1);
  EXPECT_EQ(schedule.progress({.step = 100}), 1);
}

TEST(Schedule, MinutesEndTheRunInTimeForTheFinalScores) {
  Schedule schedule({.minutes = 1, .learning_rate = 1, .warmup = 0}, 10, 1);
  schedule.set_aside(10);
  EXPECT_LT(schedule.progress({.step = 5000, .seconds = 49}), 1);
  EXPECT_LT(schedule.learning_rate({.step = 5000, .seconds = 49}), 0.05);
  EXPECT_EQ(schedule.progress({.step = 5000, .seconds = 50}), 1);
}

TEST(Schedule, DefaultLengthSuitsSmallAndLargeSets) {
  EXPECT_EQ(Schedule({}, 5, 1).steps(), 600);
  const Schedule large({}, 10000, 60);
  EXPECT_EQ(large.steps(), 300000);
  EXPECT_FALSE(large.is_out_of_patience({.checks_without_gain = 10}));
}

}  // namespace
}  // namespace stapes::test
