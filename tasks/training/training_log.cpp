#include "tasks/training/training_log.h"

#include <fcntl.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "runtime/files/file.h"
#include "tasks/training/loss_plot.h"

namespace stapes {

TrainingLog::TrainingLog(const std::filesystem::path& path) : file_(path, O_WRONLY | O_CREAT) { file_.lock_or_fail(); }

void TrainingLog::rewind(uint64_t bytes) {
  bytes_ = std::min(bytes, file_.size());
  file_.truncate(bytes_);
}

void TrainingLog::add(const nlohmann::ordered_json& line) {
  const std::string text = line.dump() + "\n";
  file_.write_at(bytes_, text);
  bytes_ += text.size();
}

void TrainingLog::plot(const std::filesystem::path& path) const {
  std::vector<LossPoint> train;
  std::vector<LossPoint> dev;
  std::ifstream lines(file_.path());
  for (std::string text; std::getline(lines, text);) {
    const auto line = nlohmann::ordered_json::parse(text, nullptr, /*allow_exceptions=*/false);
    const auto has = [&](const char* key) { return line.contains(key) && line[key].is_number(); };
    if (has("step") && has("loss")) train.push_back({line["step"], line["loss"]});
    if (has("step") && has("dev_loss")) dev.push_back({line["step"], line["dev_loss"]});
  }
  write_file(path, loss_plot_svg(train, dev));
}

}  // namespace stapes
