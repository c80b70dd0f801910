// Matrices that own their memory, and single ops run on them, for each instruction set.
#pragma once

#include <gtest/gtest.h>

#include <vector>

#include "kernels/cpu/kernels.h"
#include "runtime/backend.h"

namespace stapes::test {

using Lengths = std::vector<int32_t>;

// Its memory has no slack, so a sanitizer sees any access past the end.
class Operand {
 public:
  // Zeros, in segments of these lengths.
  Operand(const Lengths& lengths, int64_t cols, DType dtype = DType::f32, int64_t group = 0);

  static Operand normal(const Lengths& lengths, int64_t cols, DType dtype = DType::f32, float deviation = 1);
  // Whole numbers from -3 to 3, and scales of 1 or 2: every type holds them and f32 sums them exactly.
  static Operand whole(const Lengths& lengths, int64_t cols, DType dtype = DType::f32, int64_t group = 0);
  // Whole numbers that span the int8 codes in every 32, so that rounding them to int8 or bf16 changes nothing.
  static Operand codes(const Lengths& lengths, int64_t cols);
  static Operand floats(const std::vector<float>& row);
  static Operand integers(const Lengths& lengths, int64_t cols, const std::vector<int32_t>& values);

  Tensor tensor() const;
  std::vector<float> values() const;
  int32_t segments() const { return static_cast<int32_t>(offsets_.size()) - 1; }
  // A copy of one segment. An operand with only one, such as a weight, serves every segment whole.
  Operand segment(int32_t index) const;

 private:
  std::vector<int32_t> offsets_ = {0};
  Matrix shape_;
  std::vector<std::byte> bytes_;
  std::vector<uint16_t> scales_;
};

using Operands = std::vector<Operand>;

// Returns the outputs, of which `out` gives the shapes.
Operands run_on(Backend& backend, const Op& op, const Operands& in, Operands out, Precision precision = Precision::f32);
Operands run_reference(const Op& op, const Operands& in, Operands out);

constexpr Precision kPrecisions[] = {Precision::f32, Precision::f16, Precision::bf16};

class InstructionSetTest : public testing::TestWithParam<cpu::InstructionSet> {
 protected:
  void SetUp() override;
  void TearDown() override;

  // Each run has a new back end, whose scratch is just what the kernel asked for.
  static Operands run(const Op& op, const Operands& in, Operands out, Precision precision = Precision::f32,
                      int threads = 3);
};

#define STAPES_FOR_EACH_INSTRUCTION_SET(suite)                                                                \
  INSTANTIATE_TEST_SUITE_P(Cpu, suite,                                                                        \
                           testing::ValuesIn(cpu::instruction_sets().begin(), cpu::instruction_sets().end()), \
                           [](const auto& set) { return std::string(set.param.name); })

}  // namespace stapes::test
