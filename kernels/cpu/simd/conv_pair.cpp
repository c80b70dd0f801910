// A waveform's first convolution, its norm and the second convolution, a stretch of time at once, so that what lies
// between them stays in the cache.
//
// A norm over the segment needs each filter's mean and variance first. A filter is linear, so those follow from the
// means and covariances of the window's few taps, and the norm then folds into the filter.

#include "kernels/cpu/simd/panel_product.h"
#include "kernels/cpu/simd/shared_kernels.h"
#include "kernels/cpu/simd/table.h"

namespace stapes::cpu::STAPES_SIMD {
namespace {

constexpr int64_t kStretchRows = 768;  // of the result
constexpr int64_t kMaxTaps = FilterBank::kMaxSize;

// In double, since a filter's variance can be a tiny difference of these.
struct TapMoments {
  double means[kMaxTaps] = {};
  double covariances[kMaxTaps][kMaxTaps] = {};

  TapMoments(const float* samples, int64_t windows, Window window) {
    const int64_t end = (windows - 1) * window.stride + window.size;
    for (int64_t first = 0; first + window.size <= end; first += window.stride) {
      // A loop of a fixed length is vectorized. Its extra taps are never read.
      float last[kMaxTaps];
      const float* taps = samples + first;
      if (first + kMaxTaps > end) {
        copy_padded_run(samples, end, first, kMaxTaps, last);
        taps = last;
      }
      for (int64_t i = 0; i < window.size; ++i) {
        means[i] += taps[i];
        _Pragma("GCC unroll 1") for (int64_t j = 0; j < kMaxTaps; ++j) covariances[i][j] += double{taps[i]} * taps[j];
      }
    }
    for (double& mean : means) mean /= windows;
    for (int64_t i = 0; i < window.size; ++i) {
      for (int64_t j = 0; j < window.size; ++j) covariances[i][j] = covariances[i][j] / windows - means[i] * means[j];
    }
  }

  // Changes a filter, and gives it a bias, so that its output comes normalized.
  void fold(const Norm& norm, int64_t channel, int64_t size, float* filter, float& bias) const {
    double mean = 0;
    double variance = 0;
    for (int64_t i = 0; i < size; ++i) {
      double row = 0;
      for (int64_t j = 0; j < size; ++j) row += covariances[i][j] * filter[j];
      mean += means[i] * filter[i];
      variance += row * filter[i];
    }
    const double gain = norm.weight[channel] / sqrt((variance < 0 ? 0 : variance) + norm.epsilon);
    for (int64_t i = 0; i < size; ++i) filter[i] = static_cast<float>(filter[i] * gain);
    bias = static_cast<float>(norm.bias[channel] - mean * gain);
  }
};

void conv_pair(const Context& context, Scratch& staging, const Packed& x, const FilterBank& bank, const Matrix& w,
               Window window, const Epilogue& epilogue, const Packed& y) {
  const int64_t channels = bank.w.rows;
  const int64_t size = bank.window.size;
  Layout layout;
  const int64_t filters_at = layout.add(channels * size);
  const int64_t biases_at = layout.add(channels);
  const int64_t panels_at = layout.add(Panels::words_for(size, channels));
  const int64_t stretch_at = layout.add(((kStretchRows - 1) * window.stride + window.size) * channels);
  float* memory = staging.reserve(layout.size());
  float* filters = memory + filters_at;

  for (int64_t segment = 0; segment < x.segments.count; ++segment) {
    const int64_t results = length_of(y.segments, segment);
    if (results == 0) continue;
    const float* samples = x.f32() + x.segments.offsets[segment];
    for (int64_t c = 0; c < channels; ++c) widen_row(Block::of(bank.w), c, filters + c * size);
    Destination filtered = {memory + stretch_at, channels, {bank.bias}};
    if (bank.norm_per_segment) {
      const TapMoments moments(samples, (length_of(x.segments, segment) - size) / bank.window.stride + 1, bank.window);
      for (int64_t c = 0; c < channels; ++c)
        moments.fold(bank.norm, c, size, filters + c * size, memory[biases_at + c]);
      filtered.epilogue = {memory + biases_at, bank.norm.activation};
    }
    const Panels panels =
        Multiplier::exact().pack_transposed(Block::of(filters, channels, size, size), memory + panels_at);

    const int64_t stretch_rows = even_piece(results, kStretchRows, kTileRows);
    for (int64_t first = 0; first < results; first += stretch_rows) {
      const int64_t rows = std::min(stretch_rows, results - first);
      const Matrix stretch = {filtered.y, DType::f32, (rows - 1) * window.stride + window.size, channels};
      const WordRows windows = {samples + first * window.stride * bank.window.stride, stretch.rows, bank.window.stride};
      for_each_piece(context, stretch.rows, 8 * kTileRows, [&](int64_t row, int64_t count, int) {
        BlockFetcher nothing;
        multiply_and_store(Multiplier::exact(), windows.range(row, count), panels, filtered.at(row, 0), nothing);
        if (bank.norm_per_segment) return;
        for (int64_t r = row; r < row + count; ++r) normalize_row(stretch, r, bank.norm, stretch.f32());
      });

      const int32_t from[] = {0, static_cast<int32_t>(stretch.rows)};
      const int32_t to[] = {0, static_cast<int32_t>(rows)};
      const Matrix part = {y.f32() + (y.segments.offsets[segment] + first) * y.cols, DType::f32, rows, y.cols};
      conv(context, {stretch, {from, 1, from[1]}}, w, window, epilogue, {part, {to, 1, to[1]}});
    }
  }
}

}  // namespace

void add_conv_pair(Kernels& table) { table.conv_pair = conv_pair; }

}  // namespace stapes::cpu::STAPES_SIMD
