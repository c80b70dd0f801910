#include "tasks/training/schedule.h"

#include <algorithm>

namespace stapes {
namespace {

constexpr int64_t kDefaultEpochs = 30;
constexpr int64_t kFewestDefaultSteps = 600;  // a small set needs more passes before the adapter starts to listen

double ratio(int64_t part, int64_t whole) { return static_cast<double>(part) / static_cast<double>(whole); }

}  // namespace

Schedule::Schedule(const TrainOptions& options, float peak_rate, int64_t batches_in_epoch, int64_t dev_batches)
    : peak_rate_(peak_rate), steps_(options.steps) {
  const auto steps_in = [&](int64_t epochs) {
    return (epochs * batches_in_epoch + options.accumulate - 1) / options.accumulate;
  };
  if (options.minutes) seconds_ = *options.minutes * 60;
  if (options.epochs) steps_ = std::min(steps_.value_or(INT64_MAX), steps_in(*options.epochs));
  if (!steps_ && !seconds_) steps_ = std::max(steps_in(kDefaultEpochs), kFewestDefaultSteps);

  warmup_ = options.warmup.value_or(steps_ ? std::min<int64_t>(*steps_ / 10, 1000) : 100);
  // A dev batch costs a third of a training batch, so checks take about a fifteenth of the time.
  eval_every_ = options.eval_every.value_or(std::max<int64_t>(25, 5 * dev_batches / options.accumulate));
  // On a large set, ten checks are too little of an epoch to tell a plateau from noise.
  patience_ = options.patience.value_or(std::max<int64_t>(10, steps_in(2) / eval_every_));
}

double Schedule::time_share(const Position& at) const {
  return seconds_ ? std::min(1.0, (at.seconds + reserve_s_) / *seconds_) : 0;
}

double Schedule::progress(const Position& at) const {
  const int64_t end = steps_.value_or(INT64_MAX);
  if (at.step >= end) return 1;
  const double by_steps = ratio(at.step, end);
  return at.step == 0 ? 0 : std::max(by_steps, time_share(at));  // however short the time, there is one step
}

float Schedule::learning_rate(const Position& at) const {
  double share = at.step < warmup_ ? ratio(at.step + 1, warmup_ + 1) : 1;
  if (steps_ && at.step >= warmup_) share = ratio(*steps_ - at.step, *steps_ - warmup_);
  // The clock counts only in the second half, so a run whose steps end well within its minutes repeats exactly.
  share = std::min(share, 2 * (1 - time_share(at)));

  return static_cast<float>(peak_rate_ * share);
}

}  // namespace stapes
