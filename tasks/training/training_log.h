// A run's JSON Lines log, and the loss plot drawn from it.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "runtime/files/descriptor.h"

namespace stapes {

class TrainingLog {
 public:
  // Keeps the first `keep_bytes` of the file: a resumed run drops the lines of the steps that it will repeat.
  TrainingLog(const std::filesystem::path& path, uint64_t keep_bytes);

  void add(const nlohmann::ordered_json& line);
  uint64_t bytes() const { return bytes_; }
  // An SVG of "loss" and "dev_loss" against "step".
  void plot(const std::filesystem::path& path) const;

 private:
  Descriptor file_;
  uint64_t bytes_;
};

}  // namespace stapes
