// A run's JSON Lines log, and the loss plot drawn from it.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "runtime/files/descriptor.h"

namespace stapes {

class TrainingLog {
 public:
  // Its lock keeps a second run away from the same output.
  explicit TrainingLog(const std::filesystem::path& path);

  // Keeps only the first bytes: a resumed run drops the lines of the steps that it will repeat.
  void rewind(uint64_t bytes);

  void add(const nlohmann::ordered_json& line);
  uint64_t bytes() const { return bytes_; }
  // An SVG of "loss" and "dev_loss" against "step".
  void plot(const std::filesystem::path& path) const;

 private:
  Descriptor file_;
  uint64_t bytes_ = 0;
};

}  // namespace stapes
