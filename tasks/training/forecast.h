// What a training run will cost, worked out from a trial on one batch that changes nothing.
#pragma once

#include "tasks/training/dev_set.h"
#include "tasks/training/setup.h"

namespace stapes {

struct Forecast {
  std::vector<std::string> lines;  // on the data, disk, memory and time
  double closing_seconds = 0;      // for the last dev check and the final scores
};

Forecast make_forecast(const TrainingSetup& setup, const TrainOptions& options, const Schedule& schedule,
                       const Position& at, std::span<const Batch> epoch, const DevSet& dev, FeatureSource& features,
                       Learner& learner);

}  // namespace stapes
