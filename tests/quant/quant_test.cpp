#include <array>
#include <cmath>
#include <numeric>

#include "kernels/half.h"
#include "quant/cast.h"
#include "quant/int8.h"
#include "quant/rounding_error.h"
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
      // Whatever scale was chosen, the value is also within half of the narrowest step that f16 allows.
      const double plain_step =
          largest_magnitude(std::span(values).subspan(i / group * group, group)) / 127.0 * 1.001 + 0x1p-24;
      RC_ASSERT(std::fabs(codes[i] * scale - values[i]) <= 0.50001 * plain_step);
    }
  }));
}

// The sum of each value's squared error times its column's importance.
double squared_error(std::span<const float> values, int64_t group, std::span<const float> importance,
                     std::span<const float> told) {
  std::vector<int8_t> codes(values.size());
  std::vector<uint16_t> scales(values.size() / group);
  quantize_int8(values, group, codes.data(), scales.data(), told);
  double sum = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    const double scale = f16_to_f32(scales[i / group]);
    const double miss = codes[i] * scale - values[i];
    EXPECT_LE(std::fabs(miss), 0.50001 * scale);
    EXPECT_NE(codes[i], -128);
    sum += importance[i % importance.size()] * miss * miss;
  }
  return sum;
}

TEST(Int8, searching_for_a_scale_beats_the_plain_one) {
  const std::vector<float> values = random_normal(size_t{32} * 1000, 1);
  double plain = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    const double step = largest_magnitude(std::span(values).subspan(i / 32 * 32, 32)) / 127.0;
    plain += std::pow(std::remainder(values[i], step), 2);
  }
  EXPECT_LT(squared_error(values, 32, std::array{1.0F}, {}), 0.9 * plain);
}

TEST(Int8, scales_fit_the_columns_that_matter) {
  const std::vector<float> values = random_normal(size_t{64} * 500, 2);
  std::vector<float> importance(64, 1e-4F);
  importance[40] = 1;
  for (const int group : {32, 64}) {
    EXPECT_LT(squared_error(values, group, importance, importance),
              0.25 * squared_error(values, group, importance, {}));
  }
}

TEST(Int8, importance_is_safe_at_any_magnitude) {
  std::vector<float> importance(64, 0);
  importance[3] = 1;
  for (int exponent = -140; exponent <= 20; exponent += 4) {
    const std::vector<float> values = random_normal(256, 3, std::ldexp(1.0F, exponent));
    EXPECT_TRUE(std::isfinite(squared_error(values, 32, importance, importance))) << exponent;
  }
}

double error_by_row(std::span<const float> values, int64_t cols) {
  RoundingError error({.dtype = DType::i8, .cols = cols, .group = cols}, {});
  error.add(values.first(cols));
  error.add(values.subspan(cols));
  return error.for_any_input();
}

TEST(RoundingError, a_large_column_cannot_hide_what_it_does_to_the_rest) {
  constexpr int64_t kCols = 256;
  std::vector<float> values = random_normal(100 * kCols, 4);
  // A step is the row's largest value over 127, and errors are uniform within a step. The largest of 256 is near 3.05.
  const double per_largest = 1 / (127 * std::sqrt(12));
  EXPECT_NEAR(error_by_row(values, kCols), 3.05 * per_largest, 0.0005);
  for (size_t i = 7; i < values.size(); i += kCols) values[i] = 100;
  EXPECT_NEAR(error_by_row(values, kCols), 100 * per_largest, 0.01);
}

TEST(RoundingError, zeros_have_none) {
  std::vector<float> values(128);
  EXPECT_EQ(error_by_row(values, 64), 0);
  values[70] = 127;
  EXPECT_EQ(error_by_row(values, 64), 0);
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
