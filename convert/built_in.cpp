#include "convert/built_in.h"

namespace stapes {
namespace fs = std::filesystem;
namespace {

// Trained adapters name this model by a hash of these settings, so they never change.
constexpr std::string_view kMelConfig = R"({
  "model_type": "mel",
  "sampling_rate": 16000,
  "do_normalize": false,
  "num_mel_bins": 80,
  "hop_length": 160,
  "win_length": 400,
  "n_fft": 512,
  "fmin": 0,
  "fmax": 8000,
  "mel_floor": 1e-10
}
)";

}  // namespace

std::optional<Checkpoint> built_in_checkpoint(const std::string& name) {
  if (name != "mel") return std::nullopt;
  const fs::path folder = fs::absolute(cache_dir()) / "built-in" / name;
  const fs::path config = folder / kConfigFile;
  const auto is_current = [&] {
    std::error_code unknown;
    return fs::exists(config, unknown) && read_file(config) == kMelConfig;
  };
  if (!is_current()) {
    // Written once only, or a conversion in another process would see its source change.
    const Descriptor lock = lock_file(folder / "lock");
    if (!is_current()) write_file(config, kMelConfig);
  }
  Checkpoint checkpoint = Checkpoint::in_folder(folder);
  checkpoint.source = name;
  return checkpoint;
}

}  // namespace stapes
