// layer_mix: a sum of an encoder's states under the softmax of trained logits, and the gradient of those logits.
//
// Shapes  x [rows, layers * width] and logits [1, layers] -> y [rows, width], all f32. The gradient overwrites.
// Tiling  A thread takes four columns of every layer, and works the short softmax out for itself. In the gradient a
//         warp takes one layer of one row, and the rows are summed afterwards.
// Bound   DRAM bandwidth: x is read once each way.
#include "kernels/cuda/reduce.cuh"
#include "kernels/cuda/vectors.cuh"

namespace stapes::cuda {
namespace {

constexpr int kWarps = 8;

class Softmax {
 public:
  __device__ explicit Softmax(const Matrix& logits) : logits_(logits.f32()) {
    for (int layer = 0; layer < logits.cols; ++layer) largest_ = fmaxf(largest_, logits_[layer]);
    float total = 0;
    for (int layer = 0; layer < logits.cols; ++layer) total += (*this)[layer];
    scale_ = 1 / total;
  }

  __device__ float operator[](int64_t layer) const { return expf(logits_[layer] - largest_) * scale_; }

 private:
  const float* logits_;
  float largest_ = -INFINITY;
  float scale_ = 1;
};

// dots[row, layer] = dy[row] . x[row, layer]
__global__ void layer_dots_kernel(Matrix dy, Matrix x, Matrix dots) {
  const int64_t index = int64_t{blockIdx.x} * kWarps + warp_index();
  if (index >= dots.size()) return;
  const int64_t row = index / dots.cols;
  float sum = 0;
  for (int col = lane_index() * 4; col < dy.cols; col += kWarpSize * 4) {
    sum += dot(load<4>(dy, row, col), load<4>(x.f32() + index * dy.cols + col, dy.cols - col));
  }
  sum = reduce_lanes<Sum>(sum);
  if (lane_index() == 0) dots.f32()[index] = sum;
}

Matrix dots_of(const Matrix& x, const Matrix& logits, void* data) { return {data, DType::f32, x.rows, logits.cols}; }

}  // namespace

void layer_mix(Stream stream, const Matrix& x, const Matrix& logits, const Matrix& y) {
  for_each_piece<4>(stream, y, [=] __device__(int64_t row, int64_t col) {
    const Softmax shares(logits);
    Floats<4> sum{};
#pragma unroll 4
    for (int layer = 0; layer < logits.cols; ++layer) {
      sum = sum + load<4>(address_of(x, row, layer * y.cols + col), y.cols - col) * shares[layer];
    }
    store(y, row, col, sum);
  });
}

int64_t layer_mix_grad_scratch(const Matrix& x, const Matrix& logits) {
  const Matrix dots = dots_of(x, logits, nullptr);
  return dots.size() + logits.cols + column_sum_scratch(dots);
}

// With p the softmax and t[l] the sum of dy times layer l: d_logits = p * (t - p . t).
void layer_mix_grad(Stream stream, const Matrix& dy, const Matrix& x, const Matrix& logits, float* scratch,
                    float* d_logits) {
  const Matrix dots = dots_of(x, logits, scratch);
  float* totals = scratch + dots.size();
  launch(stream, layer_dots_kernel, {{ceil_div(dots.size(), kWarps)}, kWarps * kWarpSize}, dy, x, dots);
  column_sum(stream, dots, totals + logits.cols, totals);
  for_each(stream, logits.cols, [=] __device__(int64_t own) {
    const Softmax shares(logits);
    float mean = 0;
    for (int layer = 0; layer < logits.cols; ++layer) mean += shares[layer] * totals[layer];
    d_logits[own] = shares[own] * (totals[own] - mean);
  });
}

}  // namespace stapes::cuda
