// Sizes on either side of every tile, panel, slab and block.
#include <numeric>

#include "runtime/ops/attention.h"
#include "runtime/ops/conv.h"
#include "runtime/ops/linear.h"
#include "tests/kernels/cpu/operand.h"
#include "tests/support/support.h"

namespace stapes::test {
namespace {

class Tiling : public InstructionSetTest {
 protected:
  // Products of small whole numbers are exact in every precision, so one misplaced element shows.
  static void expect_exact(const Op& op, const Operands& in, const Operand& out) {
    const std::vector<float> expected = run_reference(op, in, {out})[0].values();
    for (const Precision precision : {Precision::f32, Precision::bf16}) {
      EXPECT_TRUE(is_close(run(op, in, {out}, precision)[0].values(), expected, 0))
          << op.name() << " of [" << in[0].tensor().rows << ", " << in[0].tensor().cols << "] and "
          << name_of(in[1].tensor().dtype) << "[" << in[1].tensor().rows << ", " << in[1].tensor().cols
          << "], precision " << static_cast<int>(precision);
    }
  }

  // bf16 rounds operands by 2^-9, and attention chains several products.
  static void expect_close(const Op& op, const Operands& in, const Operands& out) {
    const Operands expected = run_reference(op, in, out);
    for (const auto& [precision, tolerance] : {std::pair{Precision::f32, 1e-5}, {Precision::bf16, 2.5e-2}}) {
      const Operands actual = run(op, in, out, precision);
      for (size_t i = 0; i < out.size(); ++i) {
        EXPECT_TRUE(is_close(actual[i].values(), expected[i].values(), tolerance)) << op.name() << ", output " << i;
      }
    }
  }
};

struct Size {
  int32_t rows;
  int32_t depth;
  int32_t cols;
};

constexpr Size kSizes[] = {{1, 1, 1},     {2, 15, 3},   {3, 17, 15},   {4, 31, 17},  {5, 33, 47},
                           {6, 64, 64},   {7, 65, 63},  {13, 129, 65}, {65, 5, 450}, {193, 19, 33},
                           {1537, 18, 5}, {9, 769, 18}, {3, 1537, 70}, {50, 2050, 9}};
constexpr Fused kAllSteps = {.bias = true, .activation = Activation::relu, .residual = true};

TEST_P(Tiling, LinearLayersAndTheirGradients) {
  LinearInputGrad input_grad;
  input_grad.fused.residual = true;
  for (const auto [rows, depth, cols] : kSizes) {
    const Operand x = Operand::whole({rows}, depth);
    const Operand y = Operand::whole({rows}, cols);
    for (const DType dtype : {DType::f32, DType::f16, DType::bf16, DType::i8}) {
      expect_exact(Linear(kAllSteps), {x, Operand::whole({cols}, depth, dtype), Operand::whole({1}, cols), y}, y);
      expect_exact(input_grad, {x, Operand::whole({depth}, cols, dtype), y}, y);
    }
    expect_exact(LinearWeightGrad(), {Operand::whole({depth}, rows), Operand::whole({depth}, cols)}, y);
  }
}

TEST_P(Tiling, GroupedScalesFollowTheirWeightsAcrossPanels) {
  const Operand w = Operand::whole({67}, 1632, DType::i8, 32);
  expect_exact(Linear({}), {Operand::whole({7}, 1632), w}, Operand({7}, 67));
  expect_exact(LinearInputGrad(), {Operand::whole({7}, 67), w}, Operand({7}, 1632));
}

TEST_P(Tiling, WeightGradientOverNoRowsIsZero) {
  const Operands dw = run(LinearWeightGrad(), {Operand({0}, 2), Operand({0}, 3)}, {Operand({2}, 3)});
  EXPECT_EQ(dw[0].values(), std::vector<float>(6));
}

TEST_P(Tiling, ConvolutionsAcrossSlabsAndSegments) {
  expect_exact(Conv(3, 2, {}), {Operand::whole({3, 2, 3100, 8}, 7), Operand::whole({9}, 21, DType::f16)},
               Operand({1, 0, 1549, 3}, 9));

  struct Case {
    Lengths lengths;
    int32_t size;
    int32_t groups;
    int32_t width;
  };
  for (const auto& [lengths, size, groups, width] :
       {Case{{1, 790, 0, 4}, 4, 2, 6}, Case{{9, 2}, 5, 3, 3}, Case{{7, 3}, 25, 1, 66}}) {
    const int32_t cols = groups * width;
    const Operand x = Operand::whole(lengths, cols);
    const Operand w = Operand::whole({cols}, size * width, DType::f16);
    expect_exact(GroupedConv(size, groups, kAllSteps), {x, w, Operand::whole({1}, cols), x}, x);
  }
}

TEST_P(Tiling, AttentionAndItsGradient) {
  const Lengths queries = {1, 13, 49, 99};
  for (const AttentionShape shape : {AttentionShape{1, 1, 1}, {4, 2, 7, true}, {1, 1, 80, true}, {2, 1, 65}}) {
    const int64_t width = shape.query_width();
    const Operands in = shape.causal ? Operands{Operand::normal(queries, width + 2 * shape.key_width())}
                                     : Operands{Operand::normal(queries, width),
                                                Operand::normal({65, 1, 17, 64}, 2 * shape.key_width())};
    const Operands out = {Operand(queries, width), Operand(queries, shape.heads)};
    expect_close(Attention(shape), in, out);

    Operands grad_in = run_reference(Attention(shape), in, out);
    grad_in.insert(grad_in.begin(), Operand::normal(queries, width));
    grad_in.insert(grad_in.end(), in.begin(), in.end());
    expect_close(AttentionGrad(shape), grad_in, in);
  }
}

TEST_P(Tiling, CachedAttentionWithManyRowsOnOneSpan) {
  std::vector<int32_t> slots(40);
  std::iota(slots.rbegin(), slots.rend(), 0);
  std::vector<int32_t> spans = {0, 1, 0, 16};
  for (int row = 0; row < 14; ++row) spans.insert(spans.end(), {7, 33});
  for (const AttentionShape shape : {AttentionShape{6, 2, 5}, {7, 7, 72}}) {
    expect_close(
        CachedAttention(shape),
        {Operand::normal({16}, shape.query_width() + 3), Operand::normal({40}, 2 * shape.key_width(), DType::f16),
         Operand::integers({40}, 1, slots), Operand::integers({16}, 2, spans)},
        {Operand({16}, shape.query_width())});
  }
}

STAPES_FOR_EACH_INSTRUCTION_SET(Tiling);

}  // namespace
}  // namespace stapes::test
