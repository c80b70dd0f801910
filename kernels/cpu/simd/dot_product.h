// The product for decoding: y[rows, n] = x[rows, depth] w[n, depth]^T, in f32, with nothing packed.
//
// Tiling  Weights are read where they lie and widened in registers. Each result is a vector of partial sums, whose
//         lanes are added in a fixed tree at the end, so a row gets the same bits alone or among hundreds.
// Bound   Memory bandwidth up to about a dozen rows, then the multipliers. While a block of weights is in use the next
//         one is prefetched, evenly, so that the two overlap.
#pragma once

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/simd/block.h"
#include "kernels/cpu/simd/epilogue.h"
#include "kernels/cpu/simd/parallel.h"

namespace stapes::cpu::STAPES_SIMD {

// Walks through memory that will be needed soon, at a steady pace.
struct Lookahead {
  const char* next = nullptr;
  int64_t pace = 0;  // bytes for each cache line of weights that a tile reads

  // `bytes` is a constant, and a power of two.
  template <bool kOnlyToL2 = false>
  HWY_INLINE void fetch_for(int64_t bytes) {
    const int64_t lines = ceil_div(bytes, kLineBytes);
    STAPES_UNROLL for (int line = 0; line < lines; ++line) {
      __builtin_prefetch(next, 0, kOnlyToL2 ? 2 : 3);
      next += pace / ceil_div(kLineBytes, bytes);
    }
  }
};

// Some rows of x, and the rows of w that give the results from `col` on.
struct Strip {
  int64_t row;
  int64_t rows;
  int64_t col;
  int64_t next_col;  // of the same thread's next strip

  // The tiles share the prefetching of the next strip evenly. Each reports one byte in `sparseness` of those it reads.
  Lookahead lookahead(const Matrix& w, int64_t tile_rows, int64_t sparseness = 1) const {
    return {Block::of(w).row_range(next_col, 1).bytes(), ceil_div(sparseness * kLineBytes, ceil_div(rows, tile_rows))};
  }
};

struct StripShape {
  int64_t row_floats;  // that a row of x takes
  int64_t grain;       // strips start at multiples of this many rows
  int64_t cols;
};

// Calls body(strip, thread) for all of a product.
template <class Body>
void for_each_strip(const Context& context, int64_t rows, const Matrix& w, StripShape shape, const Body& body) {
  // A task's rows of x stay in the L2 cache.
  constexpr int64_t kTaskFloats = int64_t{96} * 1024;
  const int64_t task_rows =
      round_up(ceil_div(rows, ceil_div(rows, std::max<int64_t>(kTaskFloats / shape.row_floats, 24))), shape.grain);
  // Whole cache lines of y, so that threads share none.
  const int64_t task_cols =
      round_up(std::max(ceil_div(w.rows, 4 * wanted_tasks(context)), ceil_div(4 * kTaskElements, w.cols * task_rows)),
               std::max(shape.cols, int64_t{kLineFloats}));
  const int64_t col_tasks = ceil_div(w.rows, task_cols);
  const int64_t tasks = ceil_div(rows, task_rows) * col_tasks;

  for_each_with_next(context, tasks, [&](int64_t task, int64_t next, int thread) {
    const int64_t row = task / col_tasks * task_rows;
    const int64_t first = task % col_tasks * task_cols;
    const int64_t end = std::min(first + task_cols, w.rows);
    for (int64_t col = first; col < end; col += shape.cols) {
      const int64_t after_task = next < tasks ? next % col_tasks * task_cols : col;
      body(Strip{row, std::min(task_rows, rows - row), col, col + shape.cols < end ? col + shape.cols : after_task},
           thread);
    }
  });
}

void dot_product(const Context& context, const Matrix& x, const Matrix& w, const Destination& to);

}  // namespace stapes::cpu::STAPES_SIMD
