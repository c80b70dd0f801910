#include "runtime/ops/scan_runner.h"

#include <array>

#include "runtime/ops/indexing.h"

namespace stapes {
namespace {

std::string state_name(size_t index) { return "state " + std::to_string(index); }
std::string output_name(size_t index) { return "output " + std::to_string(index); }

Graph with_named_outputs(const Scan& scan) {
  Graph step = scan.step;
  for (size_t i = 0; i < scan.step_out.states.size(); ++i) step.output(state_name(i), scan.step_out.states[i]);
  for (size_t i = 0; i < scan.step_out.outputs.size(); ++i) step.output(output_name(i), scan.step_out.outputs[i]);
  return step;
}

}  // namespace

ScanRunner::ScanRunner(Backend& backend, const Scan& scan, Precision precision)
    : backend_(backend),
      scan_(scan),
      step_(backend, with_named_outputs(scan), precision),
      scratch_(scan.step_in.states.size() + scan.step_in.sequences.size() + 1) {}

Tensor ScanRunner::scratch(size_t index, Matrix shape) {
  Scratch& room = scratch_[index];
  if (shape.bytes() > room.bytes) room = {backend_.allocate(shape.bytes()), shape.bytes()};
  shape.data = room.buffer.get();
  return {shape};
}

// Empty offsets stand for one row in each segment.
void ScanRunner::attach(Value step_input, const Matrix& matrix, std::span<const int32_t> offsets) {
  host_.assign(offsets.empty() ? matrix.rows : offsets.size() - 1, 1);
  for (size_t s = 0; s + 1 < offsets.size(); ++s) host_[s] = offsets[s + 1] - offsets[s];
  step_.set_lengths(scan_.step.type(step_input).rows.name(), host_);
  step_.attach(std::to_string(step_input.id), matrix);
}

// Entry [t, s] is the packed row of segment s at step t, or -1 once that segment has ended.
Tensor ScanRunner::upload_row_table(const Tensor& sequence) {
  const std::span<const int32_t> offsets = sequence.host_offsets;
  host_.clear();
  for (int32_t t = 0; t < sequence.segments.longest; ++t) {
    for (size_t s = 0; s + 1 < offsets.size(); ++s)
      host_.push_back(offsets[s] + t < offsets[s + 1] ? offsets[s] + t : -1);
  }
  const Tensor table = scratch(scratch_.size() - 1, {.dtype = DType::i32, .rows = std::ssize(host_), .cols = 1});
  backend_.upload(table.data, host_.data(), table.bytes());
  return table;
}

void ScanRunner::run(const Call& call) {
  const ScanInputs& in = scan_.step_in;
  const size_t states = in.states.size();
  const std::span<const Tensor> sequences = call.in.subspan(states, in.sequences.size());
  const std::span<const Tensor> constants = call.in.last(in.constants.size());
  const int32_t segments = sequences[0].segments.count;
  const int32_t steps = sequences[0].segments.longest;

  operands_.clear();
  for (size_t i = 0; i < states; ++i) {
    attach(in.states[i], operands_.emplace_back(scratch(i, call.in[i])), call.in[i].host_offsets);
    step_.deliver(state_name(i), call.out[i].data);
    backend_.copy(call.out[i].data, call.in[i].data, call.in[i].bytes());
  }
  for (size_t i = 0; i < sequences.size(); ++i) {
    attach(in.sequences[i], operands_.emplace_back(scratch(states + i, {.rows = segments, .cols = sequences[i].cols})),
           {});
  }
  for (size_t i = 0; i < constants.size(); ++i) attach(in.constants[i], constants[i], constants[i].host_offsets);
  const Tensor table = upload_row_table(sequences[0]);

  for (int32_t done = 0; done < steps; ++done) {
    const Tensor rows = table.slice(int64_t{scan_.reverse ? steps - 1 - done : done} * segments, segments);
    for (size_t i = 0; i < states; ++i) backend_.copy(operands_[i].data, call.out[i].data, call.out[i].bytes());
    for (size_t i = 0; i < sequences.size(); ++i) {
      backend_.launch(GatherRows(), {std::array{sequences[i], rows}, {&operands_[states + i], 1}});
    }
    step_.run();
    for (size_t i = 0; i < scan_.step_out.outputs.size(); ++i) {
      const Tensor& stacked = call.out[states + i];
      backend_.launch(ScatterRows(0), {std::array{stacked, step_.output(output_name(i)), rows}, {&stacked, 1}});
    }
  }
}

}  // namespace stapes
