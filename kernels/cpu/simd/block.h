// A rectangle of a matrix of any weight type, read as f32 vectors.
#pragma once

#include "kernels/cpu/simd/vector.h"

namespace stapes::cpu::STAPES_SIMD {

// In an i8 matrix, first_col is a multiple of kLanes, so that no vector straddles two groups.
struct Block {
  Matrix matrix;
  int64_t first_row = 0;
  int64_t first_col = 0;
  int64_t rows = 0;
  int64_t cols = 0;

  static Block of(const Matrix& whole) { return {whole, 0, 0, whole.rows, whole.cols}; }
  static Block of(const float* data, int64_t row_count, int64_t col_count, int64_t stride) {
    return {{const_cast<float*>(data), DType::f32, row_count, stride}, 0, 0, row_count, col_count};
  }

  // At most `count` rows or columns, from `first` on.
  Block row_range(int64_t first, int64_t count) const {
    return {matrix, first_row + first, first_col, std::min(count, rows - first), cols};
  }
  Block col_range(int64_t first, int64_t count) const {
    return {matrix, first_row, first_col + first, rows, std::min(count, cols - first)};
  }

  const char* bytes() const {
    return static_cast<const char*>(matrix.data) + (first_row * matrix.cols + first_col) * size_of(matrix.dtype);
  }
  template <class T>
  const T* row(int64_t r) const {
    return static_cast<const T*>(matrix.data) + (first_row + r) * matrix.cols + first_col;
  }
};

// Prefetches a block one cache line at a time, so that a busy loop can hide the wait for its next operand.
class BlockFetcher {
 public:
  BlockFetcher() = default;
  explicit BlockFetcher(const Block& block)
      : row_(block.bytes()),
        row_bytes_(block.cols * size_of(block.matrix.dtype)),
        stride_(block.matrix.cols * size_of(block.matrix.dtype)),
        rows_left_(block.rows) {}

  HWY_INLINE void fetch_line() {
    if (rows_left_ == 0) return;
    prefetch_to_l2(row_ + at_);
    at_ += kLineBytes;
    if (at_ < row_bytes_) return;
    at_ = 0;
    row_ += stride_;
    --rows_left_;
  }

 private:
  const char* row_ = nullptr;
  int64_t at_ = 0;
  int64_t row_bytes_ = 0;
  int64_t stride_ = 0;
  int64_t rows_left_ = 0;
};

// Reads one row of a block after another.
template <class T>
class RowReader {
 public:
  RowReader() = default;
  RowReader(const Block& block, int64_t row) : values_(block.row<T>(row)), stride_(block.matrix.cols) {
    if constexpr (kScaled) {
      const bool grouped = block.matrix.group == 1 << kGroupBits;
      scales_per_row_ = grouped ? stride_ >> kGroupBits : 1;
      scales_ = block.matrix.scales + (block.first_row + row) * scales_per_row_;
      first_col_ = block.first_col;
      group_bits_ = grouped ? kGroupBits : 63;
    }
  }

  template <class Lanes>
  HWY_INLINE Vector load(int64_t col, Lanes lanes) const {
    if constexpr (kScaled) return lanes.load(values_ + col) * splat_f16(scales_[(first_col_ + col) >> group_bits_]);
    return lanes.load(values_ + col);
  }

  HWY_INLINE void prefetch_ahead(int64_t col, int64_t count) const {
    prefetch_to_l2(values_ + kRowsAhead * stride_ + col, count * sizeof(T));
  }

  HWY_INLINE void next_row() {
    values_ += stride_;
    scales_ += scales_per_row_;
  }

 private:
  static constexpr bool kScaled = std::is_same_v<T, int8_t>;
  static constexpr int kGroupBits = 5;

  const T* values_ = nullptr;
  int64_t stride_ = 0;
  const uint16_t* scales_ = nullptr;
  int64_t scales_per_row_ = 0;
  int64_t first_col_ = 0;
  int group_bits_ = 0;
};

// Calls body(T()) with the element type T of a weight type.
template <class Body>
HWY_INLINE void with_element_type(DType dtype, const Body& body) {
  if (dtype == DType::f16) return body(float16_t());
  if (dtype == DType::bf16) return body(bfloat16_t());
  if (dtype == DType::i8) return body(int8_t());
  body(float());
}

inline void widen_row(const Block& block, int64_t row, float* to) {
  with_element_type(block.matrix.dtype, [&]<class T>(T) {
    const RowReader<T> reader(block, row);
    for_each_vector(block.cols, [=](int64_t i, auto lanes) { lanes.store(reader.load(i, lanes), to + i); });
  });
}

}  // namespace stapes::cpu::STAPES_SIMD
