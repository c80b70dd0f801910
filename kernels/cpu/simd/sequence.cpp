// Kernels between a segment's rows and the segment as a whole.

#include "kernels/cpu/simd/parallel.h"
#include "kernels/cpu/simd/table.h"

namespace stapes::cpu::STAPES_SIMD {
namespace {

// A task copies runs of rows, since a waveform's rows are one element each.
void reshape(const Context& context, const Packed& x, int64_t shift, const Packed& y) {
  for_each_piece(context, y.rows, rows_per_task(context, y.rows, y.cols), [&](int64_t row, int64_t count, int) {
    for (const int64_t end = row + count; row < end;) {
      const int64_t segment = segment_of(y.segments, row);
      const int64_t rows = std::min<int64_t>(y.segments.offsets[segment + 1], end) - row;
      copy_padded_run(x.f32() + x.segments.offsets[segment] * x.cols, length_of(x.segments, segment) * x.cols,
                      (row - y.segments.offsets[segment]) * y.cols + shift, rows * y.cols, y.f32() + row * y.cols);
      row += rows;
    }
  });
}

void repeat_rows(const Context& context, const Matrix& x, bool share, const Packed& y) {
  for_each_row(context, y.rows, y.cols, [&](int64_t row) {
    const int64_t segment = segment_of(y.segments, row);
    scale_run(x.f32() + (x.rows == 1 ? 0 : segment * x.cols), share ? 1.0F / length_of(y.segments, segment) : 1, y.cols,
              y.f32() + row * y.cols);
  });
}

void segment_sum(const Context& context, const Packed& x, bool mean, float* y) {
  for_each_row(context, x.segments.count, x.segments.longest * x.cols, [&](int64_t segment) {
    float* sum = y + segment * x.cols;
    fill_run(0, x.cols, sum);
    for (int64_t row = x.segments.offsets[segment]; row < x.segments.offsets[segment + 1]; ++row) {
      add_run(sum, x.f32() + row * x.cols, x.cols, sum);
    }
    if (mean) scale_run(sum, 1.0F / length_of(x.segments, segment), x.cols, sum);
  });
}

}  // namespace

void add_sequence(Kernels& table) {
  table.reshape = reshape;
  table.repeat_rows = repeat_rows;
  table.segment_sum = segment_sum;
}

}  // namespace stapes::cpu::STAPES_SIMD
