#include "models/mel.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "runtime/error.h"
#include "runtime/ops/log_mel.h"

namespace stapes {
namespace {

// Slaney's scale: linear up to 1 kHz, then 27 mels for each factor of 6.4.
constexpr double kKneeHz = 1000;
constexpr double kKneeMel = 15;

double mel_of(double hz) {
  return hz < kKneeHz ? kKneeMel * hz / kKneeHz : kKneeMel + 27 * std::log(hz / kKneeHz) / std::log(6.4);
}

double hz_of(double mel) {
  return mel < kKneeMel ? kKneeHz * mel / kKneeMel : kKneeHz * std::pow(6.4, (mel - kKneeMel) / 27);
}

}  // namespace

Mel::Mel(const Config& config)
    : sample_rate_(config.integer("sampling_rate", 16000, 1000, 192000)),
      lowest_hz_(config.number("fmin", 0)),
      highest_hz_(config.positive("fmax", sample_rate_ / 2.0)),
      // 20 dB under the rounding noise of 16-bit samples, so that only digital silence reaches it.
      floor_(static_cast<float>(config.positive("mel_floor", 1e-10))) {
  constexpr int kLargest = LogMel::kLargestFft;
  width = config.integer("num_mel_bins", 80, 1, kLargest / 2);
  hop_samples = config.size("hop_length", sample_rate_ / 100);
  const int window = config.integer("win_length", std::min(sample_rate_ / 40, kLargest), 4, kLargest);
  frame_samples = window;
  fft_size_ = config.integer("n_fft", static_cast<int>(std::bit_ceil<unsigned>(window)), window, kLargest);
  if (!std::has_single_bit<unsigned>(fft_size_)) config.refuse("n_fft", "a power of two");
  if (2 * highest_hz_ > sample_rate_) config.refuse("fmax", "at most half of the sampling_rate");
  if (lowest_hz_ < 0 || lowest_hz_ >= highest_hz_) config.refuse("fmin", "a frequency from 0 up to fmax");
}

std::vector<float> Mel::hann_window() const {
  std::vector<float> window(frame_samples);
  const double step = 2 * std::numbers::pi / static_cast<double>(frame_samples);
  for (int i = 0; i < frame_samples; ++i) window[i] = static_cast<float>(0.5 - 0.5 * std::cos(step * i));
  return window;
}

// Triangles of height 1, each reaching to the peaks of its neighbours.
std::vector<float> Mel::filters() const {
  const auto corner_hz = [&](double index) {
    return hz_of(std::lerp(mel_of(lowest_hz_), mel_of(highest_hz_), index / (width + 1)));
  };
  std::vector<float> weights;
  for (int filter = 0; filter < width; ++filter) {
    const double left = corner_hz(filter);
    const double peak = corner_hz(filter + 1);
    const double right = corner_hz(filter + 2);
    for (int bin = 0; bin < fft_bins(); ++bin) {
      const double hz = static_cast<double>(bin) * sample_rate_ / fft_size_;
      const double height = std::min((hz - left) / (peak - left), (right - hz) / (right - peak));
      weights.push_back(static_cast<float>(std::max(0.0, height)));
    }
    if (std::ranges::max(std::span(weights).last(fft_bins())) == 0) {
      fail("the mel filter at {:.0f} Hz falls between two FFT bins; lower num_mel_bins or raise n_fft", peak);
    }
  }
  return weights;
}

std::vector<DerivedWeight> Mel::derived_weights() const {
  return {{.name = "window.weight", .formula = [mel = *this](auto) { return mel.hann_window(); }},
          {.name = "filters.weight", .formula = [mel = *this](auto) { return mel.filters(); }}};
}

std::vector<Value> Mel::states(Graph& g, Value waveform) const {
  const Module model = Module::frozen(g);
  const Value window = model["window"].weight(1, frame_samples, DType::f32);
  const Value bank = model["filters"].weight(width, fft_bins(), DType::f32);
  return {log_mel(g, waveform, window, bank, static_cast<int32_t>(hop_samples), floor_)};
}

}  // namespace stapes
