// The log-mel spectrogram.
//
// Tiling  Each lane of a vector has its own frame, so the FFT is the plain radix-2 one, with no shuffles. A frame's n
//         real samples are transformed as n / 2 complex ones. A filter is summed only where it is not zero.

#include <hwy/contrib/math/math-inl.h>

#include <numbers>

#include "kernels/cpu/simd/parallel.h"
#include "kernels/cpu/simd/table.h"

namespace stapes::cpu::STAPES_SIMD {
namespace {

// A complex number in each lane.
struct Complex {
  Vector real;
  Vector imag;

  HWY_INLINE static Complex at(const float* points, int64_t index) {
    return {widen(points + 2 * index * kLanes), widen(points + (2 * index + 1) * kLanes)};
  }
  HWY_INLINE void store(float* points, int64_t index) const {
    narrow(real, points + 2 * index * kLanes);
    narrow(imag, points + (2 * index + 1) * kLanes);
  }
  HWY_INLINE Complex operator+(const Complex& z) const { return {real + z.real, imag + z.imag}; }
  HWY_INLINE Complex operator-(const Complex& z) const { return {real - z.real, imag - z.imag}; }
  HWY_INLINE Complex operator*(const Complex& z) const {
    return {hn::NegMulAdd(imag, z.imag, real * z.real), hn::MulAdd(imag, z.real, real * z.imag)};
  }
};

class MelTransform {
 public:
  MelTransform(const Context& context, const MelBank& bank)
      : bank_(bank),
        half_(bank.filters.cols - 1),
        workspace_(context, 2 * (half_ + 1) + 2 * bank.filters.rows, (3 * half_ + 1) * kLanes),
        roots_(workspace_.shared()),
        bands_(reinterpret_cast<Band*>(roots_ + 2 * (half_ + 1))) {
    for (int64_t k = 0; k <= half_; ++k) {
      const double angle = -std::numbers::pi * k / half_;
      roots_[2 * k] = static_cast<float>(cos(angle));
      roots_[2 * k + 1] = static_cast<float>(sin(angle));
    }
    for (int64_t bin = 0; bin < bank.filters.rows; ++bin) {
      Band band = {0, static_cast<int32_t>(bank.filters.cols)};
      while (band.begin < band.end && filter(bin)[band.begin] == 0) ++band.begin;
      while (band.begin < band.end && filter(bin)[band.end - 1] == 0) --band.end;
      bands_[bin] = band;
    }
  }

  // Writes a row of y for each of the first `count` frames.
  void run(const float* const (&frames)[kLanes], int64_t count, int thread, float* y) const {
    float* points = workspace_.of_thread(thread);
    float* powers = points + 2 * half_ * kLanes;
    load_in_bit_reversed_order(frames, points);
    transform(points);
    measure_powers(points, powers);
    for (int64_t bin = 0; bin < bank_.filters.rows; ++bin) {
      float logs[kLanes];
      narrow(log_energy(bin, powers), logs);
      for (int64_t lane = 0; lane < count; ++lane) y[lane * bank_.filters.rows + bin] = logs[lane];
    }
  }

 private:
  // Where a filter is not zero.
  struct Band {
    int32_t begin;
    int32_t end;
  };

  const float* filter(int64_t bin) const { return bank_.filters.f32() + bin * bank_.filters.cols; }
  // exp(-2 pi i k / fft_size)
  HWY_INLINE Complex root(int64_t k) const { return {splat(roots_[2 * k]), splat(roots_[2 * k + 1])}; }

  void load_in_bit_reversed_order(const float* const (&frames)[kLanes], float* points) const {
    fill_run(0, 2 * half_ * kLanes, points);
    for (int64_t n = 0, reversed = 0; n < bank_.window.cols; ++n) {
      const float weight = bank_.window.f32()[n];
      float* to = points + (2 * reversed + n % 2) * kLanes;
      for (int64_t lane = 0; lane < kLanes; ++lane) to[lane] = frames[lane][n] * weight;
      if (n % 2 == 0) continue;
      // Adds one, carrying from the highest bit down.
      int64_t bit = half_ / 2;
      for (; (reversed & bit) != 0; bit /= 2) reversed ^= bit;
      reversed |= bit;
    }
  }

  void transform(float* points) const {
    for (int64_t span = 1, root_step = half_; span < half_; span *= 2, root_step /= 2) {
      for (int64_t first = 0; first < half_; first += 2 * span) {
        for (int64_t j = 0; j < span; ++j) {
          const Complex even = Complex::at(points, first + j);
          const Complex odd = Complex::at(points, first + span + j) * root(j * root_step);
          (even + odd).store(points, first + j);
          (even - odd).store(points, first + span + j);
        }
      }
    }
  }

  // Points k and half - k hold, mixed, twice the transforms of the even samples and of the odd ones.
  void measure_powers(const float* points, float* powers) const {
    for (int64_t k = 0; k <= half_; ++k) {
      const Complex z = Complex::at(points, k & (half_ - 1));
      const Complex mirror = Complex::at(points, (half_ - k) & (half_ - 1));
      const Complex even = {z.real + mirror.real, z.imag - mirror.imag};
      const Complex odd = {z.imag + mirror.imag, mirror.real - z.real};
      const Complex twice = even + odd * root(k);
      narrow(hn::MulAdd(twice.real, twice.real, twice.imag * twice.imag) * splat(0.25F), powers + k * kLanes);
    }
  }

  HWY_INLINE Vector log_energy(int64_t bin, const float* powers) const {
    Vector energy = zeros();
    for (int64_t k = bands_[bin].begin; k < bands_[bin].end; ++k) {
      energy = hn::MulAdd(splat(filter(bin)[k]), widen(powers + k * kLanes), energy);
    }
    // Highway's logarithm of a NaN or an infinity is a plausible number, and the last term makes it a NaN.
    return hn::Log(kFloats, hn::Max(energy, splat(bank_.floor))) + zeros() * energy;
  }

  const MelBank& bank_;
  int64_t half_;  // of fft_size
  Workspace workspace_;
  float* roots_;
  Band* bands_;
};

void log_mel(const Context& context, const Packed& waveform, const MelBank& bank, const Packed& y) {
  const MelTransform transform(context, bank);
  for_each_piece(context, y.rows, kLanes, [&](int64_t first, int64_t count, int thread) {
    const float* frames[kLanes];
    for (int64_t lane = 0; lane < kLanes; ++lane) {
      const int64_t row = first + std::min(lane, count - 1);
      frames[lane] = waveform.f32() + window_start(waveform.segments, y.segments, row, bank.hop);
    }
    transform.run(frames, count, thread, y.f32() + first * y.cols);
  });
}

}  // namespace

void add_log_mel(Kernels& table) { table.log_mel = log_mel; }

}  // namespace stapes::cpu::STAPES_SIMD
