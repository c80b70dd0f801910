#include "data/channel_mixer.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace stapes {
namespace {

constexpr double kSilentPower = 1e-3;  // 30 dB under the loudest channel.
constexpr double kOpposedCorrelation = -0.5;

}  // namespace

ChannelMixer::ChannelMixer(size_t channels)
    : channels_(channels), weights_(channels, 1.0F / channels), sums_(channels), products_(channels * channels) {}

std::span<float> ChannelMixer::mix(std::span<float> block) {
  if (channels_ == 1) return block;
  measure(block);
  const size_t n_frames = block.size() / channels_;
  for (size_t frame = 0; frame < n_frames; ++frame) {
    block[frame] = std::inner_product(weights_.begin(), weights_.end(), &block[frame * channels_], 0.0F);
  }
  return block.first(n_frames);
}

void ChannelMixer::measure(std::span<const float> block) {
  n_frames_ += static_cast<int64_t>(block.size() / channels_);
  for (size_t a = 0; a < channels_; ++a) {
    double sum = 0;
    for (size_t at = a; at < block.size(); at += channels_) sum += block[at];
    sums_[a] += sum;
    for (size_t b = 0; b <= a; ++b) {
      double product = 0;
      for (size_t at = 0; at < block.size(); at += channels_) product += double{block[at + a]} * block[at + b];
      products_[a * channels_ + b] += product;
    }
  }
}

// About the mean, so that a dead channel with a DC offset counts as silent.
double ChannelMixer::covariance(size_t a, size_t b) const {
  return (products_[std::max(a, b) * channels_ + std::min(a, b)] - sums_[a] * sums_[b] / n_frames_) / n_frames_;
}

bool ChannelMixer::adapt() {
  if (n_frames_ == 0) return false;
  size_t loudest = 0;
  for (size_t channel = 1; channel < channels_; ++channel) {
    if (covariance(channel, channel) > covariance(loudest, loudest)) loudest = channel;
  }
  const double peak_power = covariance(loudest, loudest);
  if (!(peak_power > 0)) return false;

  std::vector<float> weights(channels_);
  int n_live = 0;
  for (size_t channel = 0; channel < channels_; ++channel) {
    const double power = covariance(channel, channel);
    if (power < kSilentPower * peak_power) continue;
    weights[channel] = covariance(channel, loudest) < kOpposedCorrelation * std::sqrt(power * peak_power) ? -1 : 1;
    ++n_live;
  }
  for (float& weight : weights) weight /= n_live;
  return std::exchange(weights_, weights) != weights;
}

}  // namespace stapes
