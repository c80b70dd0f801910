#include "convert/source_tensor.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>

#include "quant/cast.h"

namespace stapes {
namespace {

size_t first_column_axis(const SourceTensor& tensor) { return tensor.shape.size() > 1 ? 1 : 0; }

// Where each element of a row is, from the row's start.
std::vector<int64_t> column_offsets(const SourceTensor& tensor) {
  std::vector<int64_t> offsets = {0};
  for (size_t axis = first_column_axis(tensor); axis < tensor.shape.size(); ++axis) {
    std::vector<int64_t> finer;
    finer.reserve(offsets.size() * tensor.shape[axis]);
    for (const int64_t offset : offsets) {
      for (int64_t i = 0; i < tensor.shape[axis]; ++i) finer.push_back(offset + i * tensor.strides[axis]);
    }
    offsets = std::move(finer);
  }
  return offsets;
}

template <class Element>
void gather(const SourceTensor& tensor, int64_t first_row, int64_t rows, Element* to) {
  const int64_t cols = tensor.cols();
  const int64_t row_stride = tensor.rows() > 1 ? tensor.strides[0] : 0;
  const auto at = [&](int64_t row, int64_t offset) {
    return tensor.data + ((first_row + row) * row_stride + offset) * sizeof(Element);
  };
  if (tensor.shape.size() == 2 && tensor.strides[1] == 1) {
    for (int64_t row = 0; row < rows; ++row) std::memcpy(to + row * cols, at(row, 0), cols * sizeof(Element));
    return;
  }
  // A transposed matrix has each column in another cache line, and often all in one cache set: take a few at a time.
  constexpr int64_t kStrip = 8;
  const std::vector<int64_t> offsets = column_offsets(tensor);
  for (int64_t start = 0; start < cols; start += kStrip) {
    const int64_t end = std::min(start + kStrip, cols);
    for (int64_t ahead = end; ahead < std::min(end + kStrip, cols); ++ahead) __builtin_prefetch(at(0, offsets[ahead]));
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t col = start; col < end; ++col)
        std::memcpy(to + row * cols + col, at(row, offsets[col]), sizeof(Element));
    }
  }
}

}  // namespace

SourceTensor SourceTensor::contiguous(TensorLayout layout, MappedFile file, const void* data) {
  std::vector<int64_t> strides(layout.shape.size());
  // Unsigned, because the other axes of an empty tensor can be of any size.
  std::exclusive_scan(layout.shape.rbegin(), layout.shape.rend(), strides.rbegin(), uint64_t{1},
                      std::multiplies<uint64_t>());
  return {std::move(layout), std::move(file), static_cast<const char*>(data), std::move(strides)};
}

SourceTensor SourceTensor::permuted(std::initializer_list<size_t> axes) const {
  SourceTensor result{{dtype, {}}, file, data, {}};
  for (const size_t axis : axes) {
    result.shape.push_back(shape.at(axis));
    result.strides.push_back(strides.at(axis));
  }
  return result;
}

int64_t SourceTensor::rows() const { return shape.size() > 1 ? shape[0] : 1; }

int64_t SourceTensor::cols() const {
  return std::accumulate(shape.begin() + first_column_axis(*this), shape.end(), uint64_t{1},
                         std::multiplies<uint64_t>());
}

void SourceTensor::read(int64_t first_row, std::span<float> values) const {
  const DType type = dtype_from_safetensors(dtype).value();
  const int64_t count = std::ssize(values) / cols();
  if (type == DType::f32) return gather(*this, first_row, count, values.data());
  const auto halves = std::make_unique_for_overwrite<uint16_t[]>(values.size());
  gather(*this, first_row, count, halves.get());
  widen(halves.get(), type, values);
}

}  // namespace stapes
