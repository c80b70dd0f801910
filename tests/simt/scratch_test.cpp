// How much of a card's memory a product borrows, which only the emulator can count exactly.
#include <cuda_runtime.h>

#include "runtime/ops/elementwise.h"
#include "runtime/ops/linear.h"
#include "tests/backend/op_case.h"
#include "tests/backend/test_backend.h"
#include "tests/support/support.h"

namespace stapes::test {
namespace {

// On a card of one multiprocessor, a panel of converted weights is 1 MB: 1,024 of these rows in f32.
class Scratch : public testing::Test {
 protected:
  static constexpr int64_t kWidth = 256;
  static constexpr int64_t kOutputs = 2056;

  Scratch() { simt::machine().multiprocessors = 1; }
  ~Scratch() override { simt::machine().multiprocessors = simt::Machine().multiprocessors; }

  static size_t free_bytes() {
    size_t free = 0;
    size_t total = 0;
    cudaMemGetInfo(&free, &total);
    return free;
  }

  void expect_right(Value result) {
    ReferenceBackend reference;
    const std::vector<float> expected = case_.run(reference, Precision::f32, {{result}})[0];
    EXPECT_TRUE(is_close(case_.run(*make_test_backend(), Precision::f32, {{result}})[0], expected, 2e-5));
    EXPECT_TRUE(is_close(case_.run(*make_test_backend(), Precision::bf16, {{result}})[0], expected, 2e-2));
  }

  OpCase case_;
};

TEST_F(Scratch, PanelsOfWeightsGiveColumnsOfTheResult) {
  const Axis rows = case_.axis({65});
  const Value w = case_.weight(kOutputs, kWidth, DType::i8);
  const Value y = linear(case_.g, case_.random(rows, kWidth), w, case_.weight(1, kOutputs));
  expect_right(add(case_.g, case_.random(rows, kOutputs), y));
}

TEST_F(Scratch, PanelsAddUpInBothGradients) {
  const Axis rows = case_.axis({3});
  const Value w = case_.weight(kOutputs, kWidth, DType::i8, kWidth);
  const Value dx = case_.g.emit(LinearInputGrad(), {case_.random(rows, kOutputs), w});
  expect_right(add(case_.g, case_.random(rows, kWidth), dx));
  const Axis many = case_.axis({kOutputs});
  expect_right(case_.g.emit(LinearWeightGrad(), {case_.random(many, 3), case_.random(many, kWidth)}));
}

TEST_F(Scratch, ItDoesNotGrowWithTheWeights) {
  const auto kept_after = [](int64_t outputs) {
    OpCase c;
    const Value w = c.weight(outputs, kWidth, DType::i8);
    const Value dx = c.g.emit(LinearInputGrad(), {c.random(c.axis({1}), outputs), w});
    const std::unique_ptr<Backend> backend = make_test_backend();
    const size_t before = free_bytes();
    c.run(*backend, Precision::f32, {{dx}});
    return before - free_bytes();
  };
  EXPECT_EQ(kept_after(2 * kOutputs), kept_after(kOutputs));
}

}  // namespace
}  // namespace stapes::test
