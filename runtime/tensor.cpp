#include "runtime/tensor.h"

#include <array>
#include <cassert>

#include "kernels/half.h"

namespace stapes {

Tensor Tensor::slice(int64_t first, int64_t count) const {
  assert(first >= 0 && first + count <= rows && dtype != DType::i8);
  return {{static_cast<std::byte*>(data) + first * cols * size_of(dtype), dtype, count, cols}};
}

std::string_view name_of(DType dtype) {
  constexpr std::array<std::string_view, 5> kNames = {"f32", "f16", "bf16", "int8", "i32"};
  return kNames.at(static_cast<size_t>(dtype));
}

float element(const Matrix& matrix, int64_t row, int64_t col) {
  const int64_t at = row * matrix.cols + col;
  switch (matrix.dtype) {
    case DType::f16:
      return f16_to_f32(static_cast<const uint16_t*>(matrix.data)[at]);
    case DType::bf16:
      return bf16_to_f32(static_cast<const uint16_t*>(matrix.data)[at]);
    case DType::i8:
      return static_cast<const int8_t*>(matrix.data)[at] * f16_to_f32(matrix.scales[at / matrix.group]);
    case DType::i32:
      return static_cast<float>(matrix.i32()[at]);
    case DType::f32:
      break;
  }
  return matrix.f32()[at];
}

void set_element(const Matrix& matrix, int64_t row, int64_t col, float value) {
  const int64_t at = row * matrix.cols + col;
  if (matrix.dtype == DType::f32) {
    matrix.f32()[at] = value;
    return;
  }
  assert(matrix.dtype == DType::f16 || matrix.dtype == DType::bf16);
  static_cast<uint16_t*>(matrix.data)[at] = matrix.dtype == DType::f16 ? f32_to_f16(value) : f32_to_bf16(value);
}

}  // namespace stapes
