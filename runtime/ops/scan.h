// Recurrence: one step, written as a graph of its own, applied along every segment at once.
#pragma once

#include "runtime/graph.h"

namespace stapes {

struct ScanInputs {
  std::vector<Value> states;     // [segments, cols]: what one step hands to the next
  std::vector<Value> sequences;  // [rows, cols], at least one, all on one axis: step t sees row t of each segment
  std::vector<Value> constants;  // whatever every step reads whole, such as weights or an attention memory
};

struct StepResult {
  std::vector<Value> states;
  std::vector<Value> outputs;
};

// Gives each of the step's outputs on the sequences' axis. The step may use only the values that it is handed.
// A segment that has ended sees zeros, and its outputs are dropped, so no padding reaches a result or a gradient.
std::vector<Value> scan(Graph& g, const ScanInputs& inputs,
                        const std::function<StepResult(Graph& step, const ScanInputs& in)>& build_step);

// Inputs: the first states, the sequences, the constants. Outputs: the last states, then the step's outputs.
// Its gradient is another Scan, which runs backwards in time and recomputes each step from the states that entered it.
struct Scan final : Op {
  STAPES_OP("scan");
  void differentiate(Backward& backward) const override;
  std::function<void(const Call&)> compose(Backend& backend, Precision precision) const override;

  Graph step;
  ScanInputs step_in;
  StepResult step_out;
  bool reverse = false;
};

}  // namespace stapes
