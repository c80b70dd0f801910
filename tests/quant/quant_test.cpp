#include <numeric>

#include "kernels/half.h"
#include "quant/cast.h"
#include "quant/int8.h"
#include "tests/support/property.h"
#include "tests/support/support.h"

namespace stapes::test {
namespace {

TEST(Cast, every_finite_half_survives_a_round_trip) {
  for (const DType dtype : {DType::f16, DType::bf16}) {
    std::vector<uint16_t> halves(1 << 16);
    std::iota(halves.begin(), halves.end(), 0);
    std::vector<float> values(halves.size());
    std::vector<uint16_t> back(halves.size());
    widen(halves.data(), dtype, values);
    narrow(values, dtype, back.data());
    for (const uint16_t half : halves) {
      const float expected = dtype == DType::f16 ? f16_to_f32(half) : bf16_to_f32(half);
      if (std::isnan(expected)) continue;
      ASSERT_EQ(values[half], expected);
      ASSERT_EQ(back[half], half);
    }
  }
}

TEST(Cast, vectors_round_as_the_scalar_code_does) {
  std::vector<float> values = {65519.9F, 65520.0F, 1e30F, 1e-30F, -0.0F};
  for (uint16_t half = 0; half < 0x7BFF; ++half) {
    const float tie = (f16_to_f32(half) + f16_to_f32(half + 1)) / 2;
    values.insert(values.end(), {tie, -tie, std::nextafter(tie, 0.0F), std::nextafter(tie, 1e9F)});
  }
  std::vector<uint16_t> halves(values.size());
  narrow(values, DType::f16, halves.data());
  for (size_t i = 0; i < values.size(); ++i) ASSERT_EQ(halves[i], f32_to_f16(values[i])) << values[i];
}

TEST(Cast, the_largest_magnitude_does_not_hide_a_nan) {
  EXPECT_EQ(largest_magnitude(std::vector{1.0F, -3.0F, 2.0F}), 3);
  EXPECT_TRUE(std::isnan(largest_magnitude(std::vector{1.0F, -NAN, INFINITY})));
}

TEST(Int8, groups_are_32_weights_or_a_row) {
  EXPECT_EQ(int8_group(Int8Scales::per_group, 768), 32);
  EXPECT_EQ(int8_group(Int8Scales::per_group, 48), 48);
  EXPECT_EQ(int8_group(Int8Scales::per_row, 768), 768);
}

TEST(Int8, no_value_moves_by_more_than_half_a_step) {
  EXPECT_TRUE(holds([](uint32_t seed) {
    const size_t group = *rc::gen::element(1, 31, 32, 33, 768);
    const int exponent = *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(-40, 20));
    const std::vector<float> values = random_normal(3 * group, seed, std::ldexp(1.0F, exponent));
    std::vector<int8_t> codes(values.size());
    std::vector<uint16_t> scales(3);
    quantize_int8(values, static_cast<int64_t>(group), codes.data(), scales.data());
    for (size_t i = 0; i < values.size(); ++i) {
      const double scale = f16_to_f32(scales[i / group]);
      // The f32 division is off by at most 127 * 2^-24 of a step.
      RC_ASSERT(std::fabs(codes[i] * scale - values[i]) <= 0.50001 * scale);
      // And the step is no wider than f16 forces it to be.
      RC_ASSERT(scale <=
                largest_magnitude(std::span(values).subspan(i / group * group, group)) / 127.0 * 1.001 + 0x1p-24);
    }
  }));
}

TEST(Int8, zeros_and_the_limit_are_exact) {
  const std::vector<float> values = {0, 0, kInt8Limit, -kInt8Limit};
  std::vector<int8_t> codes(4, 1);
  std::vector<uint16_t> scales(2, 1);
  quantize_int8(values, 2, codes.data(), scales.data());
  EXPECT_EQ(codes, (std::vector<int8_t>{0, 0, 127, -127}));
  EXPECT_EQ(scales, (std::vector<uint16_t>{0, f32_to_f16(65504)}));
}

}  // namespace
}  // namespace stapes::test
