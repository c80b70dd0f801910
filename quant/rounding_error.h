// What a matrix loses in a coarser type, as the relative error of a product with it.
#pragma once

#include <span>
#include <vector>

#include "kernels/types.h"

namespace stapes {

class RoundingError {
 public:
  // Reads the layout's type, which is not f32, its columns and its group. `input_powers` is empty, or has the mean
  // square of each column's input, which int8 rounding then takes as its importance.
  RoundingError(const Matrix& layout, std::span<const float> input_powers);

  // More whole rows, which the type must be able to hold.
  void add(std::span<const float> rows);

  // For inputs that are unknown. A column above the median is taken to meet an input that much smaller, as it does
  // where a model has traded one for the other; so it cannot hide what its scale does to its neighbours.
  double for_any_input() const;
  // For uncorrelated inputs of the given powers.
  double for_given_input() const { return for_input({input_powers_.begin(), input_powers_.end()}); }

 private:
  void round(std::span<const float> rows);
  double for_input(const std::vector<double>& powers) const;

  Matrix layout_;
  std::span<const float> input_powers_;
  std::vector<double> squares_;  // by column
  std::vector<double> squared_errors_;
  std::vector<float> rounded_;
  std::vector<uint16_t> halves_;
  std::vector<int8_t> codes_;
};

}  // namespace stapes
