// The ops that are sums down columns: a bias's gradient, and the sum, the moments and the norm of each channel over a
// clip.
//
// Bound   DRAM bandwidth. A variance costs a second reading of x, because one taken about the mean stays accurate
//         when the mean is large, as it is for a channel that follows a recording's DC offset.
#include "kernels/cuda/column_sums.cuh"
#include "kernels/cuda/epilogue.cuh"

namespace stapes::cuda {
namespace {

// A row for each segment.
struct Moments {
  Matrix means;
  Matrix squares;  // the sum of the squared deviations
};

Moments find_moments(Stream stream, const Matrix& x, Segments segments, float* scratch) {
  const Matrix means = {scratch, DType::f32, segments.count, x.cols};
  const Matrix squares = {scratch + means.size(), DType::f32, segments.count, x.cols};
  scratch += means.size() + squares.size();
  const auto squared_deviation = [=] __device__(int segment, int64_t row, int64_t col) {
    const Floats<4> deviation = load<4>(x, row, col) - load<4>(means, segment, col);
    return deviation * deviation;
  };
  segment_sum(stream, x, segments, /*mean=*/true, scratch, means);
  sum_columns(stream, squared_deviation, segments, scratch, squares);
  return {means, squares};
}

}  // namespace

int64_t column_sum_scratch(const Matrix& x) { return sum_columns_scratch(as_one_segment(x), x.cols); }

void column_sum(Stream stream, const Matrix& x, float* scratch, float* sums) {
  sum_columns(stream, Elements{x}, as_one_segment(x), scratch, {sums, DType::f32, 1, x.cols});
}

int64_t segment_scratch(const Matrix& x, Segments segments) {
  return 2 * segments.count * x.cols + sum_columns_scratch(segments, x.cols);
}

void segment_sum(Stream stream, const Matrix& x, Segments segments, bool mean, float* scratch, const Matrix& y) {
  const auto term = [=] __device__(int segment, int64_t row, int64_t col) {
    return load<4>(x, row, col) * (mean ? 1.0F / rows_of(segments, segment).count : 1);
  };
  sum_columns(stream, term, segments, scratch, y);
}

void segment_moments(Stream stream, const Matrix& x, Segments segments, float* scratch, const Matrix& y) {
  const Moments moments = find_moments(stream, x, segments, scratch);
  for_each_piece<1>(stream, moments.means, [=] __device__(int64_t segment, int64_t col) {
    const int count = rows_of(segments, segment).count;
    *address_of(y, segment, col) = *address_of(moments.means, segment, col);
    *address_of(y, segment, x.cols + col) = sqrtf(*address_of(moments.squares, segment, col) / (count - 1));
  });
}

void segment_norm(Stream stream, const Matrix& x, Segments segments, const Norm& norm, float* scratch,
                  const Matrix& y) {
  const Moments moments = find_moments(stream, x, segments, scratch);
  for_each_piece<4>(stream, y, [=] __device__(int64_t row, int64_t col) {
    const int segment = segment_of(segments, row);
    const float share = 1.0F / rows_of(segments, segment).count;
    const auto normalize = [&](float value, float mean, float squares, float weight, float bias) {
      return (value - mean) * rsqrtf(squares * share + norm.epsilon) * weight + bias;
    };
    const Floats<4> values = map(normalize, load<4>(x, row, col), load<4>(moments.means, segment, col),
                                 load<4>(moments.squares, segment, col), load<4>(norm.weight + col, x.cols - col),
                                 load<4>(norm.bias + col, x.cols - col));
    store(y, row, col, activate(norm.activation, values));
  });
}

}  // namespace stapes::cuda
