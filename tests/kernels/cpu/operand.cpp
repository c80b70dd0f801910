#include "tests/kernels/cpu/operand.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "kernels/half.h"
#include "runtime/cpu/cpu_backend.h"
#include "tests/support/support.h"

namespace stapes::test {
namespace {

// Each operand of a test gets its own values, whichever tests ran before.
uint32_t operands_made = 0;
std::vector<float> next_random(int64_t count) { return random_normal(count, ++operands_made); }

std::vector<Tensor> tensors_of(const Operands& operands) {
  std::vector<Tensor> tensors;
  tensors.reserve(operands.size());
  for (const Operand& operand : operands) tensors.push_back(operand.tensor());
  return tensors;
}

}  // namespace

Operand::Operand(const Lengths& lengths, int64_t cols, DType dtype, int64_t group) {
  for (const int32_t length : lengths) offsets_.push_back(offsets_.back() + length);
  shape_ = {.dtype = dtype, .rows = offsets_.back(), .cols = cols, .group = group > 0 ? group : cols};
  bytes_.resize(shape_.bytes());
  if (dtype == DType::i8) scales_.resize(shape_.size() / shape_.group);
}

Operand Operand::normal(const Lengths& lengths, int64_t cols, DType dtype, float deviation) {
  Operand operand(lengths, cols, dtype);
  const Tensor tensor = operand.tensor();
  const std::vector<float> values = next_random(tensor.size());
  for (int64_t i = 0; i < tensor.size(); ++i) set_element(tensor, 0, i, deviation * values[i]);
  return operand;
}

Operand Operand::whole(const Lengths& lengths, int64_t cols, DType dtype, int64_t group) {
  Operand operand(lengths, cols, dtype, group);
  const Tensor tensor = operand.tensor();
  const std::vector<float> values = next_random(tensor.size());
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const auto value = static_cast<int8_t>(std::clamp(2 * values[i], -3.0F, 3.0F));
    if (dtype == DType::i8) {
      static_cast<int8_t*>(tensor.data)[i] = value;
      operand.scales_[i / tensor.group] = f32_to_f16(value > 0 ? 2 : 1);
    } else {
      set_element(tensor, 0, i, value);
    }
  }
  return operand;
}

Operand Operand::codes(const Lengths& lengths, int64_t cols) {
  Operand operand = normal(lengths, cols, DType::f32, 70);
  const Tensor tensor = operand.tensor();
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const float value = i % 32 == 0 ? 127 : i % 32 == 1 ? -126 : std::round(tensor.f32()[i]);
    tensor.f32()[i] = std::clamp(value, -126.0F, 127.0F);
  }
  return operand;
}

Operand Operand::floats(const std::vector<float>& row) {
  Operand operand({1}, std::ssize(row));
  std::ranges::copy(row, operand.tensor().f32());
  return operand;
}

Operand Operand::integers(const Lengths& lengths, int64_t cols, const std::vector<int32_t>& values) {
  Operand operand(lengths, cols, DType::i32);
  std::ranges::copy(values, operand.tensor().i32());
  return operand;
}

Tensor Operand::tensor() const {
  Tensor tensor = {shape_, {offsets_.data(), segments()}, offsets_};
  tensor.data = const_cast<std::byte*>(bytes_.data());
  tensor.scales = scales_.data();
  for (int32_t s = 0; s < segments(); ++s) {
    tensor.segments.longest = std::max(tensor.segments.longest, offsets_[s + 1] - offsets_[s]);
  }
  return tensor;
}

std::vector<float> Operand::values() const {
  const Tensor all = tensor();
  std::vector<float> values(all.size());
  for (int64_t i = 0; i < all.size(); ++i) values[i] = element(all, 0, i);
  return values;
}

Operand Operand::segment(int32_t index) const {
  if (segments() == 1) return *this;
  const Tensor rows = tensor().slice(offsets_[index], offsets_[index + 1] - offsets_[index]);
  Operand copy({static_cast<int32_t>(rows.rows)}, rows.cols, rows.dtype);
  std::copy_n(static_cast<const std::byte*>(rows.data), rows.bytes(), copy.bytes_.begin());
  return copy;
}

Operands run_on(Backend& backend, const Op& op, const Operands& in, Operands out, Precision precision) {
  // All bits set is a NaN, so an element that the kernel leaves unwritten fails every comparison.
  for (const Tensor& tensor : tensors_of(out)) std::fill_n(static_cast<uint8_t*>(tensor.data), tensor.bytes(), 0xFF);
  backend.launch(op, {tensors_of(in), tensors_of(out), precision});
  return out;
}

Operands run_reference(const Op& op, const Operands& in, Operands out) {
  ReferenceBackend reference;
  return run_on(reference, op, in, std::move(out));
}

void InstructionSetTest::SetUp() {
  operands_made = 0;
  if (!GetParam().supported) GTEST_SKIP() << "this processor lacks " << GetParam().name;
  setenv("STAPES_ISA", std::string(GetParam().name).c_str(), /*overwrite=*/1);
}

void InstructionSetTest::TearDown() { unsetenv("STAPES_ISA"); }

Operands InstructionSetTest::run(const Op& op, const Operands& in, Operands out, Precision precision, int threads) {
  return run_on(*make_cpu_backend(threads), op, in, std::move(out), precision);
}

}  // namespace stapes::test
