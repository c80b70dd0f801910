// A matrix at run time, with the division of its rows into segments.
#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "kernels/types.h"

namespace stapes {

// Owns memory on a device, or keeps borrowed memory alive.
using Buffer = std::shared_ptr<void>;

struct Tensor : Matrix {
  Segments segments;                      // its offsets are in the device's memory
  std::span<const int32_t> host_offsets;  // the same offsets, for the host to read

  // Rows [first, first + count), without segments.
  Tensor slice(int64_t first, int64_t count) const;
};

// The rows of one segment.
inline Tensor segment_of(const Tensor& x, int32_t index) {
  return x.slice(x.host_offsets[index], x.host_offsets[index + 1] - x.host_offsets[index]);
}

std::string_view name_of(DType dtype);

// One element of a matrix in host memory, whatever its type. Slow: for references and checks.
float element(const Matrix& matrix, int64_t row, int64_t col);
void set_element(const Matrix& matrix, int64_t row, int64_t col, float value);

}  // namespace stapes
