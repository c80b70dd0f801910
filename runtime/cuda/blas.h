// Large products through cuBLASLt, in terms of row-major matrices.
#pragma once

#include <cublasLt.h>

#include <map>

#include "runtime/cuda/cuda_backend.h"

namespace stapes::cuda {

class Blas {
 public:
  struct Factor {
    Matrix matrix;
    bool transposed = false;
  };

  explicit Blas(CudaBackend& gpu) : gpu_(gpu) {}

  // y = epilogue(a b), with both factors rounded to `operands` and sums in f32. Any shapes and weight types.
  void multiply(DType operands, const Factor& a, const Factor& b, const Epilogue& epilogue, const Matrix& y);

 private:
  template <class Handle>
  using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cublasStatus_t (*)(Handle)>;

  // All that the choice of algorithm depends on. The result is [m, n], and a stride is a row's length in memory.
  struct Problem {
    DType operands;
    bool a_transposed, b_transposed;
    int64_t m, n, k;
    int64_t a_stride, b_stride, y_stride;
    bool has_bias = false;

    auto operator<=>(const Problem&) const = default;
  };

  struct Plan {
    Owned<cublasLtMatmulDesc_t> operation;
    Owned<cublasLtMatrixLayout_t> a, b, y;
    cublasLtMatmulAlgo_t algorithm;
  };

  // Calls visit(panel, first_row) for runs of rows that make up the matrix in the given type and size, padded with
  // zeros.
  using PanelVisitor = std::function<void(const Matrix&, int64_t)>;
  void for_each_panel(const Matrix& matrix, DType dtype, int64_t rows, int64_t cols, const PanelVisitor& visit);
  void start();
  Plan make_plan(const Problem& problem, const float* bias) const;
  void run(Problem problem, const void* a, const void* b, const Epilogue& epilogue, float* y);

  CudaBackend& gpu_;
  Owned<cublasLtHandle_t> handle_{nullptr, cublasLtDestroy};
  Buffer workspace_;
  size_t workspace_bytes_ = 0;
  std::map<Problem, Plan> plans_;
};

}  // namespace stapes::cuda
