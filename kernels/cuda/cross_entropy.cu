// cross_entropy: loss[r] = lse[r] - logits[r, targets[r]], and its gradient, which overwrites d_logits.
//
// Tiling  One block per row. Its loads are single floats, since rows of an odd vocabulary are not aligned.
// Bound   DRAM bandwidth.
#include "kernels/cuda/reduce.cuh"
#include "kernels/cuda/vectors.cuh"

namespace stapes::cuda {
namespace {

Geometry block_per_row(const Matrix& logits) {
  return {{logits.rows}, threads_for(logits.cols, 8), sizeof(BlockReducer)};
}

__global__ void __launch_bounds__(kMaxThreads)
    cross_entropy_kernel(Matrix logits, const int32_t* targets, float* loss, float* lse) {
  const float* row = address_of(logits, blockIdx.x, 0);
  const float normalizer = log_sum_exp(shared_memory<BlockReducer>(), row, static_cast<int>(logits.cols));
  if (thread_index() > 0) return;
  lse[blockIdx.x] = normalizer;
  loss[blockIdx.x] = normalizer - row[targets[blockIdx.x]];
}

__global__ void __launch_bounds__(kMaxThreads)
    cross_entropy_grad_kernel(const float* d_loss, Matrix logits, const int32_t* targets, const float* lse,
                              Matrix d_logits) {
  const float* row = address_of(logits, blockIdx.x, 0);
  float* d_row = address_of(d_logits, blockIdx.x, 0);
  const float scale = d_loss[blockIdx.x];
  const float normalizer = lse[blockIdx.x];
  const int target = targets[blockIdx.x];
#pragma unroll 8
  for (int col = thread_index(); col < logits.cols; col += thread_count()) {
    d_row[col] = scale * (expf(__ldg(row + col) - normalizer) - (col == target ? 1.0F : 0.0F));
  }
}

}  // namespace

void cross_entropy(Stream stream, const Matrix& logits, const int32_t* targets, float* loss, float* lse) {
  launch(stream, cross_entropy_kernel, block_per_row(logits), logits, targets, loss, lse);
}

void cross_entropy_grad(Stream stream, const float* d_loss, const Matrix& logits, const int32_t* targets,
                        const float* lse, const Matrix& d_logits) {
  launch(stream, cross_entropy_grad_kernel, block_per_row(logits), d_loss, logits, targets, lse, d_logits);
}

}  // namespace stapes::cuda
