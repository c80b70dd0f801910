// A recurrent model on the same machinery as the adapters: an LSTM that attends to a sequence and copies it.
#include "runtime/ops/scan.h"

#include <cmath>
#include <numeric>

#include "runtime/autodiff.h"
#include "runtime/ops/attention.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/indexing.h"
#include "runtime/ops/linear.h"
#include "runtime/ops/logits.h"
#include "runtime/ops/optimizer.h"
#include "runtime/program.h"
#include "runtime/random.h"
#include "tests/backend/test_backend.h"
#include "tests/support/support.h"

namespace stapes::test {
namespace {

constexpr int kSymbols = 4;
constexpr int kLongest = 3;
constexpr int kWidth = 16;
constexpr int kSequences = 16;

StepResult lstm_step(Graph& g, const ScanInputs& in) {
  const Value hidden = in.states[0];
  const Value context = cross_attention(g, linear(g, hidden, in.constants[1]), in.constants[0], {1, 1, kWidth});
  const Value gates =
      add(g, in.sequences[0], add(g, linear(g, hidden, in.constants[2]), linear(g, context, in.constants[3])));
  const auto gate = [&](int index, Activation function) {
    return activate(g, columns(g, gates, index * kWidth, kWidth), function);
  };
  const Value cell = add(g, multiply(g, gate(0, Activation::sigmoid), in.states[1]),
                         multiply(g, gate(1, Activation::sigmoid), gate(2, Activation::tanh)));
  const Value next = multiply(g, gate(3, Activation::sigmoid), activate(g, cell, Activation::tanh));
  return {.states = {next, cell}, .outputs = {add(g, next, context)}};
}

// One run is a whole training step. The weights and their moments are inputs, updated in place.
Graph training_graph() {
  Graph g;
  std::vector<Value> weights;
  const auto weight = [&](int rows, int cols) {
    return weights.emplace_back(g.input("weight " + std::to_string(weights.size()), {Axis::fixed(rows), cols}));
  };
  const Axis time = Axis::input("time");
  const Value symbols = g.input("symbols", {time, 1, DType::i32});
  const Value places = g.input("places", {time, 1, DType::i32});
  const Value start = gather_rows(g, weight(1, kWidth), g.input("zeros", {time.per_segment(), 1, DType::i32}));
  const Value memory = add(g, gather_rows(g, weight(kSymbols, 2 * kWidth), symbols),
                           gather_rows(g, weight(kLongest, 2 * kWidth), places));
  // The symbols reach the LSTM only through its attention.
  const ScanInputs inputs{
      .states = {start, fill_like(g, start, 0)},
      .sequences = {gather_rows(g, weight(kLongest, 4 * kWidth), places)},
      .constants = {memory, weight(kWidth, kWidth), weight(4 * kWidth, kWidth), weight(4 * kWidth, kWidth)}};
  const Value outputs = scan(g, inputs, lstm_step).front();
  const Value losses = cross_entropy(g, linear(g, outputs, weight(kSymbols, kWidth)), symbols);
  g.output("losses", losses);

  const Seed seed{losses, fill_like(g, losses, 1)};
  const std::vector<Value> gradients = differentiate(g, {&seed, 1}, weights);
  const Value rates = g.input("rates", {Axis::fixed(1), 3});
  for (size_t i = 0; i < weights.size(); ++i) {
    const auto moment = [&](const std::string& name) { return g.input(name + std::to_string(i), g.type(weights[i])); };
    g.emit(AdamW({.max_norm = 0}),
           {weights[i], moment("m "), moment("v "), gradients[i], g.emit(SumSquares(), {gradients[i]}), rates});
  }
  return g;
}

using ScanTest = BackendTest;

TEST_F(ScanTest, AnAttentionLstmLearnsToCopy) {
  Program program(backend(), training_graph(), Precision::f32);
  std::vector<Buffer> buffers;
  for (const auto& [name, value] : program.graph().inputs()) {
    const ValueType type = program.graph().type(value);
    if (!type.rows.is_fixed() || name == "rates") continue;
    Matrix matrix{.rows = type.rows.fixed_rows(), .cols = type.cols};
    matrix.data = buffers.emplace_back(backend().allocate(matrix.bytes())).get();
    const std::vector<float> values =
        name.starts_with("weight") ? random_normal(matrix.size(), value.id, 0.3F) : std::vector<float>(matrix.size());
    backend().upload(matrix.data, values.data(), matrix.bytes());
    program.attach(name, matrix);
  }

  Random random(1);
  const std::vector<int32_t> zeros(kSequences);
  std::vector<double> history;
  // Every step has new sequences, so a low loss is not memory.
  for (int step = 1; step <= 60; ++step) {
    std::vector<int32_t> lengths, symbols, places;
    for (int s = 0; s < kSequences; ++s) {
      lengths.push_back(1 + static_cast<int32_t>(random.below(kLongest)));
      for (int32_t t = 0; t < lengths.back(); ++t) {
        symbols.push_back(static_cast<int32_t>(random.below(kSymbols)));
        places.push_back(t);
      }
    }
    const std::array rates = {0.03F, 1 - std::pow(0.9F, static_cast<float>(step)),
                              1 - std::pow(0.999F, static_cast<float>(step))};
    program.set_lengths("time", lengths);
    program.feed("symbols", symbols);
    program.feed("places", places);
    program.feed("zeros", zeros);
    program.feed("rates", rates);
    program.run();
    const std::vector<float> losses = program.read<float>("losses");
    history.push_back(std::accumulate(losses.begin(), losses.end(), 0.0) / static_cast<double>(losses.size()));
  }
  EXPECT_GT(history.front(), 1.0);  // guessing costs ln 4
  EXPECT_LT(history.back(), 0.05);
}

}  // namespace
}  // namespace stapes::test
