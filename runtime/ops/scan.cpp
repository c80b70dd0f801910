#include "runtime/ops/scan.h"

#include <algorithm>
#include <cassert>

#include "runtime/autodiff.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/scan_runner.h"

namespace stapes {
namespace {

Value add_input(Graph& step, ValueType type) { return step.input(std::to_string(step.value_count()), std::move(type)); }

void append(std::vector<Value>& to, std::span<const Value> more) {
  for (const Value value : more) to.push_back(value);
}

// Adds the node, and splits its results as the step's are split.
StepResult apply_scan(Graph& g, Scan op, const ScanInputs& inputs) {
  std::vector<Value> operands = inputs.states;
  append(operands, inputs.sequences);
  append(operands, inputs.constants);
  const std::vector<Value> results = g.apply(std::make_shared<Scan>(std::move(op)), operands);
  const auto split = results.begin() + std::ssize(inputs.states);
  return {{results.begin(), split}, {split, results.end()}};
}

}  // namespace

std::vector<ValueType> Scan::infer(std::span<const ValueType> in) const {
  const size_t states = step_in.states.size();
  require(!step_in.sequences.empty() && step_out.states.size() == states,
          "a sequence, and a next value for each state");
  const Axis& time = in[states].rows;
  for (size_t i = 0; i < step_in.sequences.size(); ++i) require(in[states + i].rows == time, "sequences on one axis");

  std::vector<ValueType> out;
  for (size_t i = 0; i < states; ++i) {
    require(step.type(step_out.states[i]) == in[i], "states that keep their shape");
    out.push_back(in[i]);
  }
  for (const Value value : step_out.outputs) {
    require(step.type(value).rows == time.per_segment(), "states and outputs with one row for each segment");
    out.push_back({time, step.cols(value)});
  }
  return out;
}

void Scan::reference(const Call& call) const {
  ReferenceBackend backend;
  ScanRunner(backend, *this, Precision::f32).run(call);
}

std::function<void(const Call&)> Scan::compose(Backend& backend, Precision precision) const {
  return [runner = std::make_shared<ScanRunner>(backend, *this, precision)](const Call& call) { runner->run(call); };
}

void Scan::differentiate(Backward& b) const {
  assert(!reverse);
  Graph& g = b.graph;
  const size_t states = step_in.states.size();
  const size_t first_constant = states + step_in.sequences.size();

  // The backward step is the forward step with its gradient added. The states that entered it now come as sequences.
  Scan back;
  back.step = step;
  back.reverse = true;
  back.step_in = {.sequences = step_in.states, .constants = step_in.constants};
  append(back.step_in.sequences, step_in.sequences);
  ScanInputs inputs{.sequences = {b.out.end() - std::ssize(step_in.states), b.out.end()},
                    .constants = {b.in.begin() + static_cast<ptrdiff_t>(first_constant), b.in.end()}};
  append(inputs.sequences, std::span(b.in).subspan(states, step_in.sequences.size()));

  // A new state of the backward scan, shaped like a forward input and starting at zero.
  const auto carry = [&](size_t input) {
    inputs.states.push_back(fill_like(g, b.in[input], 0));
    return back.step_in.states.emplace_back(add_input(back.step, g.type(b.in[input])));
  };
  std::vector<Seed> seeds;
  seeds.reserve(states + step_out.outputs.size());
  for (size_t i = 0; i < states; ++i) seeds.push_back({step_out.states[i], carry(i)});
  for (size_t i = 0; i < step_out.outputs.size(); ++i) {
    if (!b.d_out[states + i]) continue;
    inputs.sequences.push_back(b.d_out[states + i]);
    const Value d_output = back.step_in.sequences.emplace_back(add_input(back.step, step.type(step_out.outputs[i])));
    seeds.push_back({step_out.outputs[i], d_output});
  }

  std::vector<Value> step_inputs = step_in.states;
  append(step_inputs, step_in.sequences);
  append(step_inputs, step_in.constants);
  std::vector<size_t> wanted;
  std::vector<Value> sources;
  for (size_t i = 0; i < step_inputs.size(); ++i) {
    if (i >= states && !b.wanted[i]) continue;
    wanted.push_back(i);
    sources.push_back(step_inputs[i]);
  }
  const std::vector<Value> gradients = stapes::differentiate(back.step, seeds, sources);

  // A state's gradient is handed on, a sequence's is an output, and a constant's is summed over the steps.
  const auto is_sequence = [&](size_t input) { return input >= states && input < first_constant; };
  for (size_t i = 0; i < wanted.size(); ++i) {
    const Value d = wanted[i] >= first_constant ? add(back.step, carry(wanted[i]), gradients[i]) : gradients[i];
    (is_sequence(wanted[i]) ? back.step_out.outputs : back.step_out.states).push_back(d);
  }
  const StepResult results = apply_scan(g, std::move(back), inputs);
  auto state = results.states.begin();
  auto output = results.outputs.begin();
  for (const size_t input : wanted) b.d_in[input] = is_sequence(input) ? *output++ : *state++;
}

std::vector<Value> scan(Graph& g, const ScanInputs& inputs,
                        const std::function<StepResult(Graph& step, const ScanInputs& in)>& build_step) {
  Scan op;
  for (const Value state : inputs.states) op.step_in.states.push_back(add_input(op.step, g.type(state)));
  for (const Value sequence : inputs.sequences) {
    op.step_in.sequences.push_back(add_input(op.step, {g.type(sequence).rows.per_segment(), g.cols(sequence)}));
  }
  for (const Value constant : inputs.constants) op.step_in.constants.push_back(add_input(op.step, g.type(constant)));
  op.step_out = build_step(op.step, op.step_in);

  const size_t outputs = op.step_out.outputs.size();
  append(op.step_out.outputs, op.step_in.states);  // for the gradient
  std::vector<Value> results = apply_scan(g, std::move(op), inputs).outputs;
  results.resize(outputs);
  return results;
}

}  // namespace stapes
