#include "quant/rounding_error.h"

#include <algorithm>
#include <cassert>
#include <cmath>

#include "kernels/half.h"
#include "quant/cast.h"
#include "quant/int8.h"

namespace stapes {

RoundingError::RoundingError(const Matrix& layout, std::span<const float> input_powers)
    : layout_(layout), input_powers_(input_powers), squares_(layout.cols), squared_errors_(layout.cols) {
  assert(layout.dtype != DType::f32);
  assert(input_powers.empty() || std::ssize(input_powers) == layout.cols);
}

void RoundingError::round(std::span<const float> rows) {
  rounded_.resize(rows.size());
  halves_.resize(rows.size());
  if (layout_.dtype != DType::i8) {
    narrow(rows, layout_.dtype, halves_.data());
    widen(halves_.data(), layout_.dtype, rounded_);
  } else {
    const size_t group = layout_.group;
    codes_.resize(rows.size());
    quantize_int8(rows, layout_.group, codes_.data(), halves_.data(), input_powers_);
    for (size_t start = 0; start < rows.size(); start += group) {
      const float scale = f16_to_f32(halves_[start / group]);
      for (size_t i = start; i < start + group; ++i) rounded_[i] = scale * codes_[i];
    }
  }
}

void RoundingError::add(std::span<const float> rows) {
  const size_t cols = squares_.size();
  assert(rows.size() % cols == 0);
  round(rows);
  for (size_t start = 0; start < rows.size(); start += cols) {
    for (size_t col = 0; col < cols; ++col) {
      const double exact = rows[start + col];
      const double miss = rounded_[start + col] - rows[start + col];
      squares_[col] += exact * exact;
      squared_errors_[col] += miss * miss;
    }
  }
}

double RoundingError::for_any_input() const {
  std::vector<double> used = squares_;
  std::erase(used, 0.0);
  if (used.empty()) return 0;
  const auto median = used.begin() + std::ssize(used) / 2;
  std::ranges::nth_element(used, median);
  std::vector<double> powers(squares_.size());
  std::ranges::transform(squares_, powers.begin(), [&](double square) { return 1 / std::max(square, *median); });
  return for_input(powers);
}

double RoundingError::for_input(const std::vector<double>& powers) const {
  double signal = 0;
  double noise = 0;
  for (size_t col = 0; col < powers.size(); ++col) {
    signal += powers[col] * squares_[col];
    noise += powers[col] * squared_errors_[col];
  }
  return signal > 0 ? std::sqrt(noise / signal) : 0;
}

}  // namespace stapes
