// cuBLASLt is column-major, so it sees every matrix transposed and is asked for y^T = b^T a^T.
//
// Its fast tensor-core kernels need every pointer, stride and contiguous dimension to be a multiple of 16 bytes. So the
// factors are padded with zeros as they are rounded, and a result with odd rows, such as GPT-2's 50,257 logits, goes
// through padded scratch. Weights that need converting, such as int8, pass through scratch a panel of rows at a time.
#include "runtime/cuda/blas.h"

#include "runtime/error.h"

namespace stapes::cuda {
namespace {

constexpr uint32_t kAlignment = 16;
// Batches vary in rows without limit, and a plan takes only microseconds to make again.
constexpr size_t kMaxPlans = 4096;
// A panel grows with the card, to keep it busy: 132 MB on an H100, 40 MB on a T4. An estimate, not yet measured.
constexpr int64_t kPanelBytesPerMultiprocessor = 1'000'000;
constexpr int64_t kPanelRowStep = 256;  // whole tiles

void check(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) fail("cuBLASLt failed: {}", cublasLtGetStatusString(status));
}

bool is_aligned(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer) % kAlignment == 0; }

// Rows from `first`, as far as the matrix has them.
Matrix rows_from(Matrix matrix, int64_t first, int64_t count) {
  matrix.data = static_cast<std::byte*>(matrix.data) + first * matrix.cols * size_of(matrix.dtype);
  if (matrix.scales) matrix.scales += first * matrix.cols / matrix.group;
  matrix.rows = std::min(count, matrix.rows - first);
  return matrix;
}

cudaDataType cuda_type(DType dtype) {
  return dtype == DType::f16 ? CUDA_R_16F : dtype == DType::bf16 ? CUDA_R_16BF : CUDA_R_32F;
}

template <class T>
void set(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t attribute, const T& value) {
  check(cublasLtMatmulDescSetAttribute(operation, attribute, static_cast<const void*>(&value), sizeof(T)));
}

template <class T>
void set(cublasLtMatmulPreference_t preference, cublasLtMatmulPreferenceAttributes_t attribute, const T& value) {
  check(cublasLtMatmulPreferenceSetAttribute(preference, attribute, &value, sizeof(T)));
}

}  // namespace

void Blas::multiply(DType operands, const Factor& a, const Factor& b, const Epilogue& epilogue, const Matrix& y) {
  const int64_t step = kAlignment / size_of(operands);
  const int64_t m = a.transposed ? round_up(y.rows, step) : y.rows;
  const int64_t n = round_up(y.cols, step);
  const int64_t k = round_up(std::max<int64_t>(a.transposed ? a.matrix.rows : a.matrix.cols, 1), step);
  const Matrix left = a.transposed ? gpu_.stage(a.matrix, operands, k, m) : gpu_.stage(a.matrix, operands, m, k);

  // cuBLASLt can add the bias and the residual itself, but has no exact GELU to put between them.
  const bool in_place = m == y.rows && n == y.cols && is_aligned(y.data);
  const bool fused =
      in_place && epilogue.activation == Activation::none && is_aligned(epilogue.bias) && is_aligned(epilogue.residual);
  const Matrix sums = in_place ? y : gpu_.scratch(DType::f32, m, n);
  const Epilogue steps = fused ? epilogue : Epilogue();

  // Rows of a transposed b give columns of the result. Otherwise they give terms, which add to the sums so far.
  for_each_panel(b.matrix, operands, b.transposed ? n : k, b.transposed ? k : n,
                 [&](const Matrix& right, int64_t first) {
                   Problem problem = {operands, a.transposed, b.transposed, m, n, k, left.cols, right.cols, sums.cols};
                   if (b.transposed) {
                     problem.n = right.rows;
                     const auto shifted = [&](const float* row) { return row ? row + first : nullptr; };
                     run(problem, left.data, right.data,
                         {.bias = shifted(steps.bias), .residual = shifted(steps.residual)}, sums.f32() + first);
                   } else {
                     problem.k = right.rows;
                     const size_t skipped = first * (a.transposed ? left.cols : 1) * size_of(operands);
                     run(problem, static_cast<std::byte*>(left.data) + skipped, right.data,
                         first == 0 ? steps : Epilogue{.residual = sums.f32()}, sums.f32());
                   }
                 });
  if (!fused) apply_epilogue(gpu_.stream(), sums, epilogue, y);
}

void Blas::for_each_panel(const Matrix& matrix, DType dtype, int64_t rows, int64_t cols, const PanelVisitor& visit) {
  // Rows that need no converting stay where they are, and only the last few are copied to be padded.
  const int64_t step = kAlignment / size_of(dtype);
  const bool is_ready = matrix.dtype == dtype && matrix.cols == cols && is_aligned(matrix.data);
  const int64_t ready_rows = is_ready ? matrix.rows / step * step : 0;
  if (ready_rows > 0) visit(rows_from(matrix, 0, ready_rows), 0);
  if (ready_rows == rows) return;

  const int64_t budget = kPanelBytesPerMultiprocessor * gpu_.card().multiprocessors;
  const int64_t most_rows = round_up(ceil_div(budget, cols * static_cast<int64_t>(size_of(dtype))), kPanelRowStep);
  Matrix panel = gpu_.scratch(dtype, std::min(most_rows, rows - ready_rows), cols);
  for (int64_t first = ready_rows; first < rows; first += panel.rows) {
    panel.rows = std::min(panel.rows, rows - first);
    convert(gpu_.stream(), rows_from(matrix, first, panel.rows), panel);
    visit(panel, first);
  }
}

// Not in the constructor: a run that has only small products never needs it.
void Blas::start() {
  workspace_bytes_ = size_t{gpu_.card().architecture >= 90 ? 32U : 4U} << 20;  // the sizes that NVIDIA recommends
  workspace_ = gpu_.allocate(workspace_bytes_);
  cublasLtHandle_t handle = nullptr;
  check(cublasLtCreate(&handle));
  handle_.reset(handle);
}

Blas::Plan Blas::make_plan(const Problem& p, const float* bias) const {
  const auto layout = [](DType dtype, bool transposed, int64_t rows, int64_t cols, int64_t stride) {
    if (transposed) std::swap(rows, cols);
    cublasLtMatrixLayout_t created = nullptr;
    check(cublasLtMatrixLayoutCreate(&created, cuda_type(dtype), cols, rows, stride));
    return Owned<cublasLtMatrixLayout_t>(created, cublasLtMatrixLayoutDestroy);
  };
  // CUBLAS_COMPUTE_32F never rounds f32 operands to TF32; only the _FAST_ types do.
  cublasLtMatmulDesc_t operation = nullptr;
  check(cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
  Plan plan = {{operation, cublasLtMatmulDescDestroy},
               layout(p.operands, p.a_transposed, p.m, p.k, p.a_stride),
               layout(p.operands, p.b_transposed, p.k, p.n, p.b_stride),
               layout(DType::f32, false, p.m, p.n, p.y_stride)};
  set<int32_t>(operation, CUBLASLT_MATMUL_DESC_TRANSA, p.b_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  set<int32_t>(operation, CUBLASLT_MATMUL_DESC_TRANSB, p.a_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  if (p.has_bias) {
    set<uint32_t>(operation, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    // The heuristic reads only this pointer's alignment. Other biases will share the plan, so it sees just 16 bytes.
    const float* least_aligned = reinterpret_cast<uintptr_t>(bias) & kAlignment ? bias : bias + 4;
    set(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, least_aligned);
  }

  cublasLtMatmulPreference_t preference = nullptr;
  check(cublasLtMatmulPreferenceCreate(&preference));
  const Owned<cublasLtMatmulPreference_t> owner(preference, cublasLtMatmulPreferenceDestroy);
  set<uint64_t>(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace_bytes_);
  // A split sum is added up in a separate step, in f32 and in a fixed order.
  set<uint32_t>(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  for (const auto matrix : {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
                            CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
    set(preference, matrix, kAlignment);
  }

  cublasLtMatmulHeuristicResult_t best{};
  int found = 0;
  check(cublasLtMatmulAlgoGetHeuristic(handle_.get(), operation, plan.b.get(), plan.a.get(), plan.y.get(), plan.y.get(),
                                       preference, 1, &best, &found));
  if (found == 0)
    fail("cuBLASLt has no algorithm for {} [{}, {}] by [{}, {}]", name_of(p.operands), p.m, p.k, p.k, p.n);
  plan.algorithm = best.algo;
  return plan;
}

void Blas::run(Problem problem, const void* a, const void* b, const Epilogue& epilogue, float* y) {
  if (!handle_) start();
  problem.has_bias = epilogue.bias != nullptr;
  auto found = plans_.find(problem);
  if (found == plans_.end()) {
    if (plans_.size() == kMaxPlans) plans_.clear();
    found = plans_.emplace(problem, make_plan(problem, epilogue.bias)).first;
  }
  const Plan& plan = found->second;
  if (problem.has_bias) set(plan.operation.get(), CUBLASLT_MATMUL_DESC_BIAS_POINTER, epilogue.bias);
  const float one = 1;
  const float residual_weight = epilogue.residual ? 1 : 0;
  check(cublasLtMatmul(handle_.get(), plan.operation.get(), &one, b, plan.b.get(), a, plan.a.get(), &residual_weight,
                       epilogue.residual ? epilogue.residual : y, plan.y.get(), y, plan.y.get(), &plan.algorithm,
                       workspace_.get(), workspace_bytes_, gpu_.stream()));
}

}  // namespace stapes::cuda
