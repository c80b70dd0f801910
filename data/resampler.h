// Mono sample-rate conversion, block by block, at soxr's high quality: the default of librosa and of datasets.
#pragma once

#include <memory>
#include <span>
#include <vector>

struct soxr;

namespace stapes {

class Resampler {
 public:
  Resampler(int from_hz, int to_hz);

  void push(std::span<const float> samples);
  // Everything that was pushed, at the new rate.
  std::vector<float> finish();

 private:
  void process(const float* samples, size_t count);

  std::shared_ptr<soxr> soxr_;  // Null if the rates are equal.
  std::vector<float> output_;
};

}  // namespace stapes
