// Kernels that move rows and columns.

#include "kernels/cpu/simd/block.h"
#include "kernels/cpu/simd/parallel.h"
#include "kernels/cpu/simd/table.h"

namespace stapes::cpu::STAPES_SIMD {
namespace {

void gather_rows(const Context& context, const Matrix& table, const int32_t* indices, const Matrix& y) {
  for_each_row(context, y.rows, y.cols, [&](int64_t row) {
    float* to = y.f32() + row * y.cols;
    if (indices[row] < 0) return fill_run(0, y.cols, to);
    widen_row(Block::of(table), indices[row], to);
  });
}

// A task owns a range of the table's rows and adds to them in order, so repeated indices need no atomics.
void gather_rows_grad(const Context& context, const Matrix& dy, const int32_t* indices, const Matrix& d_table) {
  const int64_t cols = d_table.cols;
  for_each_piece(context, d_table.rows, rows_per_task(context, d_table.rows, cols),
                 [&](int64_t first, int64_t count, int) {
                   fill_run(0, count * cols, d_table.f32() + first * cols);
                   for (int64_t row = 0; row < dy.rows; ++row) {
                     if (indices[row] < first || indices[row] >= first + count) continue;
                     float* sum = d_table.f32() + indices[row] * cols;
                     add_run(sum, dy.f32() + row * cols, cols, sum);
                   }
                 });
}

void scatter_rows(const Context& context, const Matrix& x, int64_t first_col, const int32_t* indices,
                  const Matrix& table) {
  for_each_row(context, x.rows, table.cols, [&](int64_t row) {
    if (indices[row] < 0) return;
    const float* from = x.f32() + row * x.cols + first_col;
    const int64_t at = indices[row] * table.cols;
    if (table.dtype == DType::f16) return copy_run(from, table.cols, static_cast<float16_t*>(table.data) + at);
    copy_run(from, table.cols, table.f32() + at);
  });
}

void columns(const Context& context, const Matrix& x, int64_t first_col, const Matrix& y) {
  for_each_row(context, y.rows, y.cols, [&](int64_t row) {
    copy_padded_run(x.f32() + row * x.cols, x.cols, first_col, y.cols, y.f32() + row * y.cols);
  });
}

void place_columns(const Context& context, const Matrix& x, int64_t first_col, const Matrix& y) {
  for_each_row(context, x.rows, x.cols,
               [&](int64_t row) { copy_run(x.f32() + row * x.cols, x.cols, y.f32() + row * y.cols + first_col); });
}

}  // namespace

void add_indexing(Kernels& table) {
  table.gather_rows = gather_rows;
  table.gather_rows_grad = gather_rows_grad;
  table.scatter_rows = scatter_rows;
  table.columns = columns;
  table.place_columns = place_columns;
}

}  // namespace stapes::cpu::STAPES_SIMD
