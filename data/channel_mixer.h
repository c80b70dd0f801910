// Many channels to one, without losing speech that the plain mean would weaken or cancel.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace stapes {

// Mixes by the mean, and meanwhile measures the channels to learn whether that was right.
class ChannelMixer {
 public:
  explicit ChannelMixer(size_t channels);

  // Turns [frames, channels] into [frames] at the start of the same block.
  std::span<float> mix(std::span<float> block);

  // From now on, leaves out the channels that were silent so far and flips those that opposed the loudest.
  // Returns whether that changed anything, in which case the clip should be mixed again.
  bool adapt();

 private:
  void measure(std::span<const float> block);
  double covariance(size_t a, size_t b) const;

  size_t channels_;
  std::vector<float> weights_;
  int64_t n_frames_ = 0;
  std::vector<double> sums_;
  std::vector<double> products_;  // [channels, channels], on and below the diagonal
};

}  // namespace stapes
