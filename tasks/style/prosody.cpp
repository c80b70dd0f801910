// Everything works on frames 10 ms apart. Thresholds are relative to the clip's own speech level, and no statistic
// counts silent frames, so neither gain nor silence at the ends changes a result.
#include "tasks/style/prosody.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <vector>

#include "tasks/style/lane_sums.h"

namespace stapes {
namespace {

constexpr double kFrameSeconds = 0.01;
constexpr double kLevelMarginDb = 16;   // frames further below the speech level are pauses, as in ITU-T P.56
constexpr double kSpeechMarginDb = 25;  // a weak consonant still counts towards the duration
constexpr int kUnvoicedReach = 20;      // frames; a sound further than this from any voicing is noise
constexpr int kLongestPause = 50;       // frames

constexpr double kPitchRate = 4000;  // Hz, roughly: the harmonics under the cutoff are enough to find the period
constexpr double kCutoffHz = 1100;
constexpr double kLowestHz = 60, kHighestHz = 600;
constexpr int kPitchWindow = 3;       // frames
constexpr float kVoiced = 0.6F;       // the least correlation of a voiced frame with itself one period later
constexpr float kOctaveCost = 0.04F;  // in correlation: a multiple of the period fits as well as the period does
constexpr float kOutlineWeight = 2.5F;
constexpr int kShortestVoicing = 3;  // frames

// Chosen on read English, against the syllables of its transcripts.
constexpr int kSmoothing = 3;    // frames on each side
constexpr int kVowelReach = 15;  // frames; a short vowel between voiceless consonants often shows no period
constexpr double kFaintDipDb = 1, kClearDipDb = 6;
constexpr double kFaintPeakDb = -24, kClearPeakDb = -18;
constexpr double kSyllablesPerPeak = 1.14;  // neighbouring syllables often share a peak

double power_ratio(double db) { return std::pow(10.0, db / 10); }

struct Framing {
  int decimation;
  int low_hop;  // in decimated samples
  int hop;
  int frames;
  double rate;

  Framing(size_t samples, int sample_rate)
      : decimation(std::max(1, static_cast<int>(sample_rate / kPitchRate))),
        low_hop(std::max(1, static_cast<int>(std::lround(kFrameSeconds * sample_rate / decimation)))),
        hop(low_hop * decimation),
        frames(static_cast<int>((samples + hop - 1) / hop)),
        rate(sample_rate) {}

  double low_rate() const { return rate / decimation; }
};

// The variance of each frame with its two neighbours, so that a constant offset is no sound.
std::vector<double> frame_powers(std::span<const float> samples, const Framing& framing) {
  struct Moments {
    double count = 0, mean = 0, spread = 0;
  };
  std::vector<Moments> blocks(framing.frames + 2);
  for (int frame = 0; frame < framing.frames; ++frame) {
    const size_t start = static_cast<size_t>(frame) * framing.hop;
    const float* x = samples.data() + start;
    const int count = static_cast<int>(std::min<size_t>(framing.hop, samples.size() - start));
    const float mean = x[0] + sum_of(count, [&](int i) { return x[i] - x[0]; }) / static_cast<float>(count);
    const float spread = sum_of(count, [&](int i) { return (x[i] - mean) * (x[i] - mean); });
    if (std::isfinite(spread)) blocks[frame + 1] = {static_cast<double>(count), mean, spread};
  }
  std::vector<double> powers(framing.frames);
  for (int frame = 0; frame < framing.frames; ++frame) {
    const std::span<const Moments> window(&blocks[frame], 3);
    double count = 0, sum = 0, spread = 0;
    for (const Moments& block : window) {
      count += block.count;
      sum += block.count * block.mean;
    }
    if (count == 0) continue;
    for (const Moments& block : window) spread += block.spread + block.count * std::pow(block.mean - sum / count, 2);
    powers[frame] = spread / count;
  }
  return powers;
}

// The mean power of the frames that are within the margin of that same mean. The search comes down from the loud
// frames, so that no length of quiet noise can draw it away, and starts under the very loudest, which may be a click.
double speech_level(std::span<const double> powers) {
  if (powers.empty()) return 0;
  std::vector<double> loudest(std::min<size_t>(powers.size(), 8));
  std::ranges::partial_sort_copy(powers, loudest, std::greater{});
  while (loudest.size() > 1 && loudest.back() == 0) loudest.pop_back();
  double level = loudest.back();
  const double ceiling = level * power_ratio(10);
  for (int pass = 0; pass < 8; ++pass) {
    const double gate = level / power_ratio(kLevelMarginDb);
    double sum = 0, count = 0;
    for (const double power : powers) {
      sum += power >= gate ? std::min(power, ceiling) : 0;
      count += power >= gate ? 1 : 0;
    }
    level = sum / count;
  }
  return level;
}

double decibels(double power) { return std::max(kSilenceDb, 10 * std::log10(power + 1e-30)); }

// The band under the cutoff, decimated and scaled, with `margin` zeros on both sides.
std::vector<float> low_band(std::span<const float> samples, const Framing& framing, double gain, int margin) {
  const int half = 4 * framing.decimation;
  std::vector<float> taps(2 * static_cast<size_t>(half));
  const double cutoff = std::min(0.5, kCutoffHz / framing.rate);
  for (int i = 0; i < 2 * half; ++i) {
    const double t = std::numbers::pi * (i - half + 0.5);
    taps[i] = static_cast<float>(gain * std::sin(2 * cutoff * t) / t * (0.5 + 0.5 * std::cos(t / half)));
  }
  const int64_t count = static_cast<int64_t>(framing.frames) * framing.low_hop;
  std::vector<float> band(count + 2 * margin);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t start = i * framing.decimation - half;
    const int64_t first = std::max<int64_t>(start, 0), end = std::min(start + 2 * half, std::ssize(samples));
    if (first < end) band[margin + i] = dot(&samples[first], &taps[first - start], static_cast<int>(end - first));
  }
  return band;
}

// The mean within `narrow` samples of each, less the mean within `wide`.
std::vector<float> band_pass(std::span<const float> x, int narrow, int wide) {
  std::vector<double> sums(x.size() + 1);
  for (size_t i = 0; i < x.size(); ++i) sums[i + 1] = sums[i] + x[i];
  const auto mean = [&](int64_t i, int reach) { return (sums[i + reach + 1] - sums[i - reach]) / (2 * reach + 1); };
  std::vector<float> passed(x.size());
  for (int64_t i = wide; i + wide < std::ssize(x); ++i) passed[i] = static_cast<float>(mean(i, narrow) - mean(i, wide));
  return passed;
}

// Finds periods as YIN does, as the lags at which a window differs least from its shifted self. The difference is
// scaled by the two windows' energy, and taken from 1, which makes it a correlation.
//
// It looks at the wave and at its outline together. A telephone takes the fundamental out of the wave, and leaves the
// ringing of a formant to pass for the pitch, but the outline still beats once a period.
class PeriodFinder {
 public:
  PeriodFinder(std::span<const float> samples, const Framing& framing, double gain)
      : hop_(framing.low_hop),
        shortest_(std::max(2, static_cast<int>(framing.low_rate() / kHighestHz))),
        lags_(static_cast<int>(framing.low_rate() / kLowestHz) + 3),
        margin_(lags_ + kPitchWindow * hop_),
        wave_(band_pass(low_band(samples, framing, gain, margin_), 0, hop_ / 2)),
        pairs_(2 * wave_.size()),
        products_(static_cast<size_t>(kPitchWindow) * lags_),
        energies_(kPitchWindow * hop_ + lags_ + 1),
        fits_(lags_),
        costs_(lags_) {
    std::vector<float> outline(wave_.size());
    std::ranges::transform(wave_, outline.begin(), [](float x) { return std::abs(x); });
    outline = band_pass(outline, hop_ / 20, hop_ / 2);
    for (size_t i = 0; i < wave_.size(); ++i) {
      pairs_[2 * i] = wave_[i];
      pairs_[2 * i + 1] = kOutlineWeight * outline[i];
    }
    for (int lag = 1; lag < lags_; ++lag) costs_[lag] = kOctaveCost * std::log2(static_cast<float>(lag));
  }

  const float* wave_at(int frame) const { return wave_.data() + start_of(frame); }

  // In decimated samples, or 0 if the frame is not periodic. Frames must come in order.
  float period(int frame) {
    const int first = frame - kPitchWindow / 2;
    for (next_block_ = std::max(next_block_, first); next_block_ < first + kPitchWindow; ++next_block_) correlate();
    const float* x = pairs_.data() + 2 * start_of(first);
    for (size_t i = 0; i + 1 < energies_.size(); ++i) {
      energies_[i + 1] = energies_[i] + (x[2 * i] * x[2 * i] + x[2 * i + 1] * x[2 * i + 1]);
    }
    const int window = kPitchWindow * hop_;
    for (int lag = 0; lag < lags_; ++lag) {
      float product = 0;
      for (int block = 0; block < kPitchWindow; ++block) product += products_[block * lags_ + lag];
      fits_[lag] = 2 * product / (energies_[window] + energies_[window + lag] - energies_[lag] + 1e-6F);
    }
    return best_peak();
  }

 private:
  int64_t start_of(int frame) const { return margin_ + static_cast<int64_t>(frame) * hop_; }

  // Windows overlap, so the products of each hop are computed once and kept.
  void correlate() {
    const float* x = pairs_.data() + 2 * start_of(next_block_);
    float* products = &products_[static_cast<size_t>((next_block_ + kPitchWindow) % kPitchWindow) * lags_];
    for (int lag = 0; lag < lags_; ++lag) products[lag] = dot(x, x + 2 * lag, 2 * hop_);
  }

  float best_peak() const {
    float best_score = -1, best_lag = 0;
    bool has_dipped = false;  // a signal that never stops resembling itself is only slow
    for (int lag = 1; lag + 1 < lags_; ++lag) {
      const float before = fits_[lag - 1], at = fits_[lag], after = fits_[lag + 1];
      has_dipped = has_dipped || at < 0;
      if (at < kVoiced / 2 || at <= before || at < after || lag < shortest_ || !has_dipped) continue;
      // The height of the cosine through the three points. A parabola's is too low at this coarse a sampling.
      const float cosine = std::max((before + after) / (2 * at), -0.5F);
      const float slope = (after - before) / 2;
      const float height = std::min(1.0F, std::sqrt(at * at + slope * slope / (1 - cosine * cosine + 1e-6F)));
      if (height < kVoiced || height - costs_[lag] <= best_score) continue;
      best_score = height - costs_[lag];
      best_lag = static_cast<float>(lag) + slope / (2 * at - before - after);
    }
    return best_lag;
  }

  int hop_, shortest_, lags_, margin_;
  int next_block_ = -kPitchWindow;
  std::vector<float> wave_, pairs_;  // a pair is a sample of the wave and one of its outline
  std::vector<float> products_, energies_, fits_, costs_;
};

// A voice glides. Periods that noise gives by chance jump about, and are set to 0.
void keep_steady_runs(std::span<float> periods) {
  for (size_t start = 0, end = 0; start < periods.size(); start = end) {
    for (end = start + 1; end < periods.size(); ++end) {
      if (std::abs(periods[end] - periods[end - 1]) >= 0.2F * periods[end - 1]) break;
    }
    if (end - start < kShortestVoicing) std::ranges::fill(periods.subspan(start, end - start), 0.0F);
  }
}

std::optional<double> median_period(std::vector<float> periods) {
  std::erase(periods, 0.0F);
  if (periods.empty()) return std::nullopt;
  const auto middle = periods.begin() + std::ssize(periods) / 2;
  std::ranges::nth_element(periods, middle);
  return *middle;
}

// Whether each frame is within `reach` of a voiced one.
std::vector<bool> near_voicing(std::span<const float> periods, int reach) {
  const int frames = static_cast<int>(periods.size());
  std::vector<bool> near(frames);
  for (int frame = 0, marked = 0; frame < frames; ++frame) {
    if (periods[frame] == 0) continue;
    for (marked = std::max(marked, frame - reach); marked <= std::min(frame + reach, frames - 1); ++marked) {
      near[marked] = true;
    }
  }
  return near;
}

int count_speech_frames(std::span<const double> powers, double level, const std::vector<bool>& may_be_speech) {
  const double gate = level / power_ratio(kSpeechMarginDb);
  int count = 0, last = -1;
  for (int frame = 0; frame < std::ssize(powers); ++frame) {
    if (powers[frame] < gate || !may_be_speech[frame]) continue;
    count += last < 0 ? 1 : std::min(frame - last, kLongestPause);
    last = frame;
  }
  return count;
}

// The power of each frame near the first formant, where vowels stand out from nasals, in dB above its speech level.
std::vector<double> vowel_envelope(const PeriodFinder& finder, const Framing& framing) {
  std::vector<double> envelope(framing.frames + 2 * kSmoothing);
  std::array<double, 2 * kSmoothing + 1> weights{};
  for (size_t i = 0; i < weights.size(); ++i) {
    weights[i] = std::pow(std::sin(std::numbers::pi * static_cast<double>(i + 1) / (weights.size() + 1)), 2);
  }
  for (int frame = 0; frame < framing.frames; ++frame) {
    const float* x = finder.wave_at(frame);
    const float power = sum_of(framing.low_hop, [&](int i) {
      const float curvature = x[i - 1] - 2 * x[i] + x[i + 1];
      return curvature * curvature;
    });
    for (size_t i = 0; i < weights.size(); ++i) envelope[frame + i] += weights[i] * power;
  }
  const double level = decibels(speech_level(envelope));
  for (double& value : envelope) value = decibels(value) - level;
  return {envelope.begin() + kSmoothing, envelope.end() - kSmoothing};
}

// How far the envelope falls on one side of a peak, before it rises above the peak or the clip ends in silence.
double dip_beside(std::span<const double> envelope, int peak, int direction) {
  double lowest = envelope[peak];
  for (int at = peak + direction; envelope[peak] - lowest < kClearDipDb; at += direction) {
    if (at < 0 || at >= std::ssize(envelope)) return kClearDipDb;
    if (envelope[at] > envelope[peak] || std::abs(at - peak) > kLongestPause) break;
    lowest = std::min(lowest, envelope[at]);
  }
  return envelope[peak] - lowest;
}

// A faint or shallow peak counts as part of a syllable, so that no small change in the sound makes the count jump.
double count_syllables(std::span<const double> envelope, const std::vector<bool>& may_be_vowel) {
  const auto ramp = [](double x, double from, double to) { return std::clamp((x - from) / (to - from), 0.0, 1.0); };
  double peaks = 0;
  for (int frame = 0; frame < std::ssize(envelope); ++frame) {
    if (!may_be_vowel[frame] || (frame > 0 && envelope[frame] <= envelope[frame - 1])) continue;
    const double dip = std::min(dip_beside(envelope, frame, 1), dip_beside(envelope, frame, -1));
    peaks += ramp(dip, kFaintDipDb, kClearDipDb) * ramp(envelope[frame], kFaintPeakDb, kClearPeakDb);
  }
  return peaks * kSyllablesPerPeak;
}

}  // namespace

double measure_loudness(std::span<const float> samples, int sample_rate) {
  return decibels(speech_level(frame_powers(samples, Framing(samples.size(), sample_rate))));
}

Prosody measure_prosody(std::span<const float> samples, int sample_rate) {
  const Framing framing(samples.size(), sample_rate);
  const std::vector<double> powers = frame_powers(samples, framing);
  const double level = speech_level(powers);
  Prosody prosody{.loudness_db = decibels(level)};
  if (prosody.loudness_db <= kSilenceDb) return prosody;

  PeriodFinder finder(samples, framing, 1 / std::sqrt(level));
  std::vector<float> periods(framing.frames);
  const double gate = level / power_ratio(kLevelMarginDb);
  for (int frame = 0; frame < framing.frames; ++frame) {
    if (powers[frame] >= gate) periods[frame] = finder.period(frame);
  }
  keep_steady_runs(periods);
  const std::optional<double> period = median_period(periods);
  if (!period) return prosody;

  prosody.pitch_hz = framing.low_rate() / *period;
  prosody.speech_s =
      count_speech_frames(powers, level, near_voicing(periods, kUnvoicedReach)) * (framing.hop / framing.rate);
  prosody.syllables_per_s =
      count_syllables(vowel_envelope(finder, framing), near_voicing(periods, kVowelReach)) / prosody.speech_s;
  return prosody;
}

}  // namespace stapes
