// How long training lasts, its learning rate along the way, and when it looks at the dev set.
#pragma once

#include "tasks/training/options.h"

namespace stapes {

// How far a run has come. With the optimizer's state, it is all that resuming needs.
struct Position {
  int64_t step = 0;
  int64_t epoch = 0;
  int64_t batch = 0;   // the next one in that epoch
  double seconds = 0;  // spent on the command, over all its starts
  double best_loss = 0;
  int64_t best_step = 0;
  int64_t checks = 0;
  int64_t checks_without_gain = 0;
  uint64_t log_bytes = 0;
};

class Schedule {
 public:
  Schedule(const TrainOptions& options, float peak_rate, int64_t batches_in_epoch, int64_t dev_batches);

  // Ends the steps this much earlier, to leave time for the final scores.
  void set_aside(double seconds) { reserve_s_ = seconds; }

  // From 0 to 1: by steps or by time, whichever is further.
  double progress(const Position& at) const;
  // For the step that follows: a linear rise, then a linear fall to zero at the end.
  float learning_rate(const Position& at) const;
  bool is_check_due(const Position& at) const { return at.step % eval_every_ == 0; }
  bool is_out_of_patience(const Position& at) const { return patience_ > 0 && at.checks_without_gain >= patience_; }

  std::optional<int64_t> steps() const { return steps_; }
  std::optional<double> seconds() const { return seconds_; }
  int64_t eval_every() const { return eval_every_; }

 private:
  double time_share(const Position& at) const;

  float peak_rate_;
  std::optional<int64_t> steps_;
  std::optional<double> seconds_;
  double reserve_s_ = 0;
  int64_t warmup_;
  int64_t eval_every_;
  int64_t patience_;
};

}  // namespace stapes
