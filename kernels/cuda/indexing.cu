// Ops that move rows and columns, changing their type on the way.
//
// Tiling  A thread takes 16 bytes of the narrowest type that it usually meets: eight f16, or four f32.
// Bound   DRAM bandwidth, or the launch itself in a decode step.
#include "kernels/cuda/reduce.cuh"
#include "kernels/cuda/vectors.cuh"

namespace stapes::cuda {
namespace {

// A block owns one row of the table and searches the indices for it, 32 at a time. Scattering would need atomics.
__global__ void gather_rows_grad_kernel(Matrix dy, const int32_t* indices, Matrix d_table) {
  const int64_t col = (int64_t{blockIdx.y} * blockDim.x + threadIdx.x) * 4;
  const auto table_row = static_cast<int32_t>(blockIdx.x);
  Floats<4> sum{};
  for (int64_t first = 0; first < dy.rows; first += kWarpSize) {
    const int64_t row = first + lane_index();
    unsigned matches = __ballot_sync(kAllLanes, row < dy.rows && indices[row] == table_row);
    for (; matches != 0; matches &= matches - 1) sum = sum + load<4>(dy, first + __ffs(matches) - 1, col);
  }
  store(d_table, table_row, col, sum);
}

}  // namespace

void convert(Stream stream, const Matrix& from, const Matrix& to) {
  for_each_piece<8>(stream, to, [=] __device__(int64_t row, int64_t col) {
    store_any(to, row, col, row < from.rows && col < from.cols ? load_any<8>(from, row, col) : Floats<8>{});
  });
}

void gather_rows(Stream stream, const Matrix& table, const int32_t* indices, const Matrix& y) {
  for_each_piece<8>(stream, y, [=] __device__(int64_t row, int64_t col) {
    store(y, row, col, indices[row] < 0 ? Floats<8>{} : load_any<8>(table, indices[row], col));
  });
}

void gather_rows_grad(Stream stream, const Matrix& dy, const int32_t* indices, const Matrix& d_table) {
  const int threads = threads_for(d_table.cols, 4);
  launch(stream, gather_rows_grad_kernel, {{d_table.rows, ceil_div(d_table.cols, 4 * threads)}, threads}, dy, indices,
         d_table);
}

void scatter_rows(Stream stream, const Matrix& x, int64_t first_col, const int32_t* indices, const Matrix& table) {
  for_each_piece<8>(stream, {.rows = x.rows, .cols = table.cols}, [=] __device__(int64_t row, int64_t col) {
    if (indices[row] >= 0) store_any(table, indices[row], col, load<8>(x, row, first_col + col));
  });
}

void copy_columns(Stream stream, const Matrix& x, int64_t first, const Matrix& y) {
  for_each_piece<1>(stream, y, [=] __device__(int64_t row, int64_t col) {
    const int64_t source = first + col;
    *address_of(y, row, col) = source >= 0 && source < x.cols ? *address_of(x, row, source) : 0;
  });
}

void mean_pool(Stream stream, const Matrix& x, Segments x_segments, int size, const Matrix& y, Segments y_segments) {
  for_each_piece<4>(stream, y, [=] __device__(int64_t row, int64_t col) {
    const int segment = segment_of(y_segments, row);
    const RowRange source = rows_of(x_segments, segment);
    const int first = static_cast<int>(row - y_segments.offsets[segment]) * size;
    const int count = min(size, source.count - first);
    Floats<4> sum{};
    for (int i = 0; i < count; ++i) sum = sum + load<4>(x, source.first + first + i, col);
    store(y, row, col, sum * (1.0F / count));
  });
}

}  // namespace stapes::cuda
