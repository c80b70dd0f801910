// A tensor of a checkpoint, where it lies in a mapped file.
#pragma once

#include <map>
#include <vector>

#include "runtime/files/safetensors.h"

namespace stapes {

// Whoever makes one has checked that every element is inside the file.
struct SourceTensor : TensorLayout {
  MappedFile file;
  const char* data = nullptr;    // need not be aligned
  std::vector<int64_t> strides;  // in elements

  static SourceTensor contiguous(TensorLayout layout, MappedFile file, const void* data);

  // The same elements with the axes in another order.
  SourceTensor permuted(std::initializer_list<size_t> axes) const;

  // As a matrix: the first axis by all the others. A vector is one row.
  int64_t rows() const;
  int64_t cols() const;
  // Whole rows from `first_row` on, as many as fill `values`. The type must be F32, F16 or BF16.
  void read(int64_t first_row, std::span<float> values) const;
};

using SourceTensors = std::map<std::string, SourceTensor>;

}  // namespace stapes
