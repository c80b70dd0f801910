// Products whose activations are rounded to int8.
#include <cmath>

#include "runtime/ops/conv.h"
#include "runtime/ops/linear.h"
#include "tests/kernels/cpu/operand.h"
#include "tests/support/support.h"

namespace stapes::test {
namespace {

constexpr int32_t kDepth = 768;
constexpr int32_t kCols = 70;
constexpr int64_t kGroups[] = {32, kDepth};

class Int8 : public InstructionSetTest {
 protected:
  static Operand product(const Operand& x, const Operand& w, int threads = 3) {
    const Operand y({static_cast<int32_t>(x.tensor().rows)}, w.tensor().rows);
    return run(Linear({}), {x, w}, {y}, Precision::f16, threads)[0];
  }

  // The length of the error, as a share of the result's.
  static double error_of(const Operand& x, const Operand& w) {
    const Operand y = product(x, w);
    const std::vector<float> actual = y.values();
    const std::vector<float> expected = run_reference(Linear({}), {x, w}, {y})[0].values();
    double error = 0;
    double size = 0;
    for (size_t i = 0; i < actual.size(); ++i) {
      error += std::pow(actual[i] - expected[i], 2);
      size += std::pow(expected[i], 2);
    }
    return std::sqrt(error / size);
  }

  static void scale_channel(const Operand& x, int64_t channel, float gain) {
    for (int64_t row = 0; row < x.tensor().rows; ++row) x.tensor().f32()[row * kDepth + channel] *= gain;
  }
};

TEST_P(Int8, EveryTileIsExactOnWholeCodes) {
  const Fused steps = {.bias = true, .activation = Activation::relu, .residual = true};
  for (int32_t rows = 1; rows <= 20; ++rows) {
    const int32_t depth = 32 * (rows + 3);
    const int32_t cols = 7 * rows;
    const Operand y = Operand::whole({rows}, cols);
    for (const int64_t group : {32, depth}) {
      const Operands in = {Operand::codes({rows}, depth), Operand::whole({cols}, depth, DType::i8, group),
                           Operand::whole({1}, cols), y};
      EXPECT_EQ(run(Linear(steps), in, {y}, Precision::f16)[0].values(),
                run_reference(Linear(steps), in, {y})[0].values())
          << rows << " rows, groups of " << group;
    }
  }
}

TEST_P(Int8, ConvolutionsAreExactAcrossSlabsAndSegments) {
  for (const int64_t group : {32, 1536}) {
    const Operands in = {Operand::codes({3, 2, 2800, 8}, 512), Operand::whole({2}, 1536, DType::i8, group)};
    const Operand y({1, 0, 1399, 3}, 2);
    EXPECT_EQ(run(Conv(3, 2, {}), in, {y}, Precision::bf16)[0].values(),
              run_reference(Conv(3, 2, {}), in, {y})[0].values());
  }
}

TEST_P(Int8, TheLargestCodesDoNotSaturate) {
  for (const int64_t group : kGroups) {
    const Operand w = Operand::whole({kCols}, kDepth, DType::i8, group);
    for (int64_t i = 0; i < w.tensor().size(); ++i)
      static_cast<int8_t*>(w.tensor().data)[i] = i / kDepth % 2 ? 127 : -128;
    for (const float value : {-1.0F, 1.0F}) {
      EXPECT_LT(error_of(Operand::floats(std::vector(kDepth, value)), w), 1e-6) << "groups of " << group;
    }
  }
}

// Rounding to steps of 6.4 deviations over 253 leaves 0.7% of a deviation. The weights ignore the large channels, so
// all that they could add is harm: with one scale for them and the rest, it would be over 3%.
TEST_P(Int8, ChannelsAHundredTimesLargerDoNoHarm) {
  for (const int64_t group : kGroups) {
    for (const int32_t rows : {3, 40}) {
      const Operand x = Operand::normal({rows}, kDepth);
      const Operand w = Operand::whole({kCols}, kDepth, DType::i8, group);
      EXPECT_LT(error_of(x, w), 0.009);
      for (const int64_t channel : {5, 447, 766}) {
        scale_channel(x, channel, 100);
        for (int64_t n = 0; n < kCols; ++n) static_cast<int8_t*>(w.tensor().data)[n * kDepth + channel] = 0;
        EXPECT_LT(error_of(x, w), 0.012) << "groups of " << group << ", channel " << channel;
      }
    }
  }
}

TEST_P(Int8, OutliersKeepTheirOwnValuesHoweverMany) {
  for (const int64_t group : kGroups) {
    const Operand w = Operand::whole({kCols}, kDepth, DType::i8, group);
    const Operand x = Operand::normal({5}, kDepth);
    scale_channel(x, 18, 1e4F);
    EXPECT_LT(error_of(x, w), 1e-3);
    for (int64_t channel = 3; channel < kDepth; channel += 16) scale_channel(x, channel, 1e4F);
    EXPECT_LT(error_of(x, w), 0.012);

    std::vector<float> one_hot(kDepth);
    one_hot[77] = -3;
    EXPECT_LT(error_of(Operand::floats(one_hot), w), 1e-6);
  }
}

TEST_P(Int8, AZeroRowGivesZerosAndANonFiniteOneStaysSo) {
  for (const int64_t group : kGroups) {
    const Operand x = Operand::normal({4}, kDepth);
    std::fill_n(x.tensor().f32(), kDepth, 0);
    x.tensor().f32()[kDepth + 100] = NAN;
    x.tensor().f32()[2 * kDepth + 9] = -INFINITY;
    const std::vector<float> y = product(x, Operand::whole({kCols}, kDepth, DType::i8, group)).values();
    for (int col = 0; col < kCols; ++col) {
      EXPECT_EQ(y[col], 0);
      EXPECT_FALSE(std::isfinite(y[kCols + col]));
      EXPECT_FALSE(std::isfinite(y[2 * kCols + col]));
      EXPECT_TRUE(std::isfinite(y[3 * kCols + col]));
    }
  }
}

TEST_P(Int8, ARowHasTheSameBitsInAnyBatch) {
  const Lengths lengths = {1, 5, 203, 16, 17};
  const Operand x = Operand::normal(lengths, kDepth);
  for (const int64_t channel : {64, 65, 500}) scale_channel(x, channel, 30);
  for (const int64_t group : kGroups) {
    const Operand w = Operand::whole({kCols}, kDepth, DType::i8, group);
    std::vector<float> alone;
    for (int32_t s = 0; s < x.segments(); ++s) {
      const std::vector<float> part = product(x.segment(s), w, 1).values();
      alone.insert(alone.end(), part.begin(), part.end());
    }
    EXPECT_TRUE(is_close(product(x, w, 5).values(), alone, 0)) << "groups of " << group;
  }
}

STAPES_FOR_EACH_INSTRUCTION_SET(Int8);

}  // namespace
}  // namespace stapes::test
