// Recordings, prepared as an encoder expects them.
#pragma once

#include "data/manifest.h"
#include "models/adapters/shape.h"
#include "tasks/model.h"

namespace stapes {

struct Clip {
  std::vector<float> samples;
  std::vector<float> prosody;  // its code, measured before the samples were normalized
  std::string error;           // with the manifest's line and the file; empty on success

  std::string hash() const;
};

// A seed that depends on a clip's sound, and not on its name or its place in a batch.
inline uint64_t seed_from(const std::string& hash) { return std::stoull(hash.substr(0, 16), nullptr, 16); }

class ClipReader {
 public:
  // An encoder takes a clip whole, and its first layer alone needs up to 13 MB for each second.
  static constexpr double kMaxSeconds = 300;

  // Only the first crop_s seconds of each clip are read, if that is given.
  ClipReader(const Model& encoder, int threads, ProsodyInput prosody = ProsodyInput::none,
             std::optional<double> crop_s = {});

  // Reads them in parallel.
  std::vector<Clip> read(std::span<const Row* const> rows) const;
  double seconds(size_t samples) const { return static_cast<double>(samples) / sample_rate_; }

 private:
  Clip read_clip(const Row& row) const;

  int sample_rate_ = 0;
  bool normalize_ = true;
  int64_t shortest_;
  int threads_;
  ProsodyInput prosody_;
  std::optional<double> crop_s_;
};

}  // namespace stapes
