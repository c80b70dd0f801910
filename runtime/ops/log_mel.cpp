#include "runtime/ops/log_mel.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <numbers>

#include "runtime/graph.h"

namespace stapes {

std::vector<ValueType> LogMel::infer(std::span<const ValueType> in) const {
  require(hop > 0 && floor > 0, "a positive hop and floor");
  require(in[0].cols == 1 && in[1].rows == Axis::fixed(1), "a waveform [samples, 1] and a window [1, size]");
  const int64_t fft_size = 2 * (in[2].cols - 1);
  require(in[2].rows.is_fixed() && fft_size >= std::max<int64_t>(4, in[1].cols) && fft_size <= kLargestFft &&
              std::has_single_bit(static_cast<uint64_t>(fft_size)),
          "filters [bins, fft_size / 2 + 1], where fft_size is a power of two from the window's size to 2048");
  return {{in[0].rows.windows(static_cast<int32_t>(in[1].cols), hop), in[2].rows.fixed_rows()}};
}

void LogMel::reference(const Call& call) const {
  const Tensor& window = call.in[1];
  const Tensor& filters = call.in[2];
  const int64_t fft_size = 2 * (filters.cols - 1);
  std::vector<std::complex<double>> roots(fft_size);
  for (int64_t n = 0; n < fft_size; ++n) {
    roots[n] = std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(n) / static_cast<double>(fft_size));
  }
  for (int32_t s = 0; s < call.out[0].segments.count; ++s) {
    const Tensor y = segment_of(call.out[0], s);
    for (int64_t t = 0; t < y.rows; ++t) {
      const float* frame = segment_of(call.in[0], s).f32() + t * hop;
      std::vector<double> energies(y.cols);
      for (int64_t k = 0; k < filters.cols; ++k) {
        std::complex<double> sum;
        for (int64_t n = 0; n < window.cols; ++n) sum += double{frame[n]} * window.f32()[n] * roots[k * n % fft_size];
        for (int64_t b = 0; b < y.cols; ++b) energies[b] += element(filters, b, k) * std::norm(sum);
      }
      for (int64_t b = 0; b < y.cols; ++b) {
        set_element(y, t, b, static_cast<float>(std::log(std::max<double>(energies[b], floor))));
      }
    }
  }
}

Value log_mel(Graph& g, Value waveform, Value window, Value filters, int32_t hop, float floor) {
  return g.emit(LogMel(hop, floor), {waveform, window, filters});
}

}  // namespace stapes
