// The stand-in for cuBLASLt: a plain column-major product that holds its caller to the documented rules, and to every
// promise of alignment that the caller made to the heuristic. It also refuses shapes that would miss the fast kernels.
#include <cublasLt.h>

#include <cstring>

#include "kernels/half.h"

struct cublasLtContext {};

struct cublasLtOperation {
  int32_t a_operation = CUBLAS_OP_N;
  int32_t b_operation = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const float* bias = nullptr;
};

struct cublasLtLayout {
  cudaDataType type;
  int64_t rows;
  int64_t cols;
  int64_t stride;

  int64_t element_bytes() const { return type == CUDA_R_32F ? 4 : 2; }
  int64_t bytes() const { return ((cols - 1) * stride + rows) * element_bytes(); }
  int64_t rows_after(int32_t operation) const { return operation == CUBLAS_OP_T ? cols : rows; }
  int64_t cols_after(int32_t operation) const { return operation == CUBLAS_OP_T ? rows : cols; }
};

struct cublasLtPreference {
  std::array<uint32_t, 4> alignments = {256, 256, 256, 256};
  uint64_t workspace_bytes = 0;
  uint32_t reduction_schemes = 7;
};

namespace {

const char* last_reason = "";

cublasStatus_t refuse(cublasStatus_t status, const char* reason) {
  last_reason = reason;
  return status;
}

template <class T>
cublasStatus_t create(T** handle, const T& value = {}) {
  *handle = new T(value);
  return CUBLAS_STATUS_SUCCESS;
}

template <class T>
cublasStatus_t destroy(T* handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

template <class T>
cublasStatus_t assign(T& field, const void* value, size_t bytes) {
  if (bytes != sizeof(T)) return refuse(CUBLAS_STATUS_INVALID_VALUE, "an attribute has the wrong size");
  field = *static_cast<const T*>(value);
  return CUBLAS_STATUS_SUCCESS;
}

// The largest power of two that divides the number, up to 256.
uint32_t alignment_of(uint64_t number) { return 1U << std::countr_zero(number | 256); }
uint32_t alignment_of(const void* pointer) { return alignment_of(reinterpret_cast<uintptr_t>(pointer)); }

bool fits(const void* pointer, size_t bytes, uint32_t alignment) {
  return alignment_of(pointer) >= alignment && stapes::simt::is_device_memory(pointer, bytes);
}

cublasStatus_t check_problem(const cublasLtOperation& op, const cublasLtLayout& a, const cublasLtLayout& b,
                             const cublasLtLayout& c, const cublasLtLayout& d) {
  if (a.type != b.type || c.type != CUDA_R_32F || d.type != CUDA_R_32F ||
      (a.type == CUDA_R_16BF && stapes::simt::capability() < 80)) {
    return refuse(CUBLAS_STATUS_NOT_SUPPORTED, "this card has no product for these types");
  }
  if (a.rows_after(op.a_operation) != d.rows || b.cols_after(op.b_operation) != d.cols ||
      a.cols_after(op.a_operation) != b.rows_after(op.b_operation) || c.rows != d.rows || c.cols != d.cols) {
    return refuse(CUBLAS_STATUS_INVALID_VALUE, "the shapes do not agree");
  }
  for (const cublasLtLayout& layout : {a, b, c, d}) {
    if (layout.stride * layout.element_bytes() % 16 != 0 || layout.rows * layout.element_bytes() % 16 != 0) {
      return refuse(CUBLAS_STATUS_NOT_SUPPORTED, "a column or a leading dimension is not a multiple of 16 bytes");
    }
  }
  return CUBLAS_STATUS_SUCCESS;
}

// The matrix in f32, with each run of the sum's index contiguous.
std::vector<float> unpack(const void* data, const cublasLtLayout& layout, bool sum_runs_down_columns) {
  std::vector<float> values(layout.rows * layout.cols);
  const auto* halves = static_cast<const uint16_t*>(data);
  for (int64_t col = 0; col < layout.cols; ++col) {
    for (int64_t row = 0; row < layout.rows; ++row) {
      const int64_t at = col * layout.stride + row;
      values[sum_runs_down_columns ? col * layout.rows + row : row * layout.cols + col] =
          layout.type == CUDA_R_32F   ? static_cast<const float*>(data)[at]
          : layout.type == CUDA_R_16F ? stapes::f16_to_f32(halves[at])
                                      : stapes::bf16_to_f32(halves[at]);
    }
  }
  return values;
}

}  // namespace

const char* cublasLtGetStatusString(cublasStatus_t /*status*/) { return last_reason; }
cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) { return create(handle); }
cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return destroy(handle); }
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) { return destroy(layout); }
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) { return destroy(operation); }
cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) { return create(preference); }
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) { return destroy(preference); }

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type, uint64_t rows,
                                          uint64_t cols, int64_t stride) {
  const cublasLtLayout wanted = {type, static_cast<int64_t>(rows), static_cast<int64_t>(cols), stride};
  if (rows == 0 || cols == 0 || stride < wanted.rows) {
    return refuse(CUBLAS_STATUS_INVALID_VALUE, "a matrix is empty, or its leading dimension is below its rows");
  }
  return create(layout, wanted);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation, cublasComputeType_t /*compute*/,
                                        cudaDataType scale) {
  return scale == CUDA_R_32F ? create(operation) : refuse(CUBLAS_STATUS_NOT_SUPPORTED, "f32 sums take f32 scales");
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, size_t bytes) {
  if (attribute == CUBLASLT_MATMUL_DESC_TRANSA) return assign(operation->a_operation, value, bytes);
  if (attribute == CUBLASLT_MATMUL_DESC_TRANSB) return assign(operation->b_operation, value, bytes);
  if (attribute == CUBLASLT_MATMUL_DESC_EPILOGUE) return assign(operation->epilogue, value, bytes);
  return assign(operation->bias, value, bytes);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t attribute, const void* value,
                                                    size_t bytes) {
  if (attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) return assign(preference->workspace_bytes, value, bytes);
  if (attribute == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK)
    return assign(preference->reduction_schemes, value, bytes);
  return assign(preference->alignments.at(attribute), value, bytes);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int /*wanted*/,
                                              cublasLtMatmulHeuristicResult_t* results, int* found) {
  const cublasStatus_t status = check_problem(*operation, *a, *b, *c, *d);
  *found = status == CUBLAS_STATUS_SUCCESS ? 1 : 0;
  results->algo = {preference->alignments, alignment_of(operation->bias), preference->workspace_bytes};
  return status;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t operation, const void* alpha,
                              const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void* c,
                              cublasLtMatrixLayout_t c_layout, void* d, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace, size_t workspace_bytes,
                              cudaStream_t /*stream*/) {
  const cublasStatus_t status = check_problem(*operation, *a_layout, *b_layout, *c_layout, *d_layout);
  if (status != CUBLAS_STATUS_SUCCESS) return status;
  const bool has_bias = operation->epilogue == CUBLASLT_EPILOGUE_BIAS;
  if (!fits(a, a_layout->bytes(), algorithm->alignments[0]) || !fits(b, b_layout->bytes(), algorithm->alignments[1]) ||
      !fits(c, c_layout->bytes(), algorithm->alignments[2]) || !fits(d, d_layout->bytes(), algorithm->alignments[3]) ||
      (has_bias && !fits(operation->bias, d_layout->rows * sizeof(float), algorithm->bias_alignment))) {
    return refuse(CUBLAS_STATUS_INVALID_VALUE, "a matrix leaves device memory, or is less aligned than was promised");
  }
  if (workspace_bytes < algorithm->workspace_bytes || (workspace_bytes > 0 && !fits(workspace, workspace_bytes, 256))) {
    return refuse(CUBLAS_STATUS_INVALID_VALUE, "the workspace is too small, or not aligned to 256 bytes");
  }

  const stapes::simt::DeviceAccess access;
  const std::vector<float> left = unpack(a, *a_layout, operation->a_operation == CUBLAS_OP_T);
  const std::vector<float> right = unpack(b, *b_layout, operation->b_operation == CUBLAS_OP_N);
  const int64_t depth = a_layout->cols_after(operation->a_operation);
  const float c_weight = *static_cast<const float*>(beta);
  for (int64_t col = 0; col < d_layout->cols; ++col) {
    for (int64_t row = 0; row < d_layout->rows; ++row) {
      float sum = 0;
      for (int64_t k = 0; k < depth; ++k) sum += left[row * depth + k] * right[col * depth + k];
      sum *= *static_cast<const float*>(alpha);
      if (c_weight != 0) sum += c_weight * static_cast<const float*>(c)[col * c_layout->stride + row];
      static_cast<float*>(d)[col * d_layout->stride + row] = has_bias ? sum + operation->bias[row] : sum;
    }
  }
  return CUBLAS_STATUS_SUCCESS;
}
