// The ops that are sums down columns: a bias's gradient, and the norm of each channel over a clip.
//
// Bound   DRAM bandwidth. segment_norm reads x three times, because a variance taken about the mean stays accurate
//         when the mean is large, as it is for a channel that follows a recording's DC offset.
#include "kernels/cuda/column_sums.cuh"
#include "kernels/cuda/epilogue.cuh"

namespace stapes::cuda {

int64_t column_sum_scratch(const Matrix& x) { return sum_columns_scratch(as_one_segment(x), x.cols); }

void column_sum(Stream stream, const Matrix& x, float* scratch, float* sums) {
  sum_columns(stream, Elements{x}, as_one_segment(x), scratch, {sums, DType::f32, 1, x.cols});
}

int64_t segment_norm_scratch(const Matrix& x, Segments segments) {
  return 2 * segments.count * x.cols + sum_columns_scratch(segments, x.cols);
}

void segment_norm(Stream stream, const Matrix& x, Segments segments, const Norm& norm, float* scratch,
                  const Matrix& y) {
  const Matrix sums = {scratch, DType::f32, segments.count, x.cols};
  const Matrix squares = {scratch + sums.size(), DType::f32, segments.count, x.cols};
  scratch += sums.size() + squares.size();

  const auto squared_deviation = [=] __device__(int segment, int64_t row, int64_t col) {
    const float share = 1.0F / rows_of(segments, segment).count;
    const Floats<4> deviation = load<4>(x, row, col) - load<4>(sums, segment, col) * share;
    return deviation * deviation;
  };
  sum_columns(stream, Elements{x}, segments, scratch, sums);
  sum_columns(stream, squared_deviation, segments, scratch, squares);

  for_each_piece<4>(stream, y, [=] __device__(int64_t row, int64_t col) {
    const int segment = segment_of(segments, row);
    const float share = 1.0F / rows_of(segments, segment).count;
    const auto normalize = [&](float value, float sum, float square, float weight, float bias) {
      return (value - sum * share) * rsqrtf(square * share + norm.epsilon) * weight + bias;
    };
    const Floats<4> values =
        map(normalize, load<4>(x, row, col), load<4>(sums, segment, col), load<4>(squares, segment, col),
            load<4>(norm.weight + col, x.cols - col), load<4>(norm.bias + col, x.cols - col));
    store(y, row, col, activate(norm.activation, values));
  });
}

}  // namespace stapes::cuda
