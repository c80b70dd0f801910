// Runs a Scan on any back end: gather one row of each segment, run the step's program, scatter its outputs.
#pragma once

#include "runtime/ops/scan.h"
#include "runtime/program.h"

namespace stapes {

class ScanRunner {
 public:
  ScanRunner(Backend& backend, const Scan& scan, Precision precision);
  void run(const Call& call);

 private:
  // Device memory that keeps its size from call to call.
  struct Scratch {
    Buffer buffer;
    size_t bytes = 0;
  };

  Tensor scratch(size_t index, Matrix shape);
  void attach(Value step_input, const Matrix& matrix, std::span<const int32_t> offsets);
  Tensor upload_row_table(const Tensor& sequence);

  Backend& backend_;
  const Scan& scan_;
  Program step_;
  std::vector<Scratch> scratch_;
  std::vector<Tensor> operands_;  // the step's states, then its rows of the sequences
  std::vector<int32_t> host_;
};

}  // namespace stapes
