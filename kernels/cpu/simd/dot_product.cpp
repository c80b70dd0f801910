#include "kernels/cpu/simd/dot_product.h"

#include <utility>

#include "kernels/cpu/simd/parallel.h"

namespace stapes::cpu::STAPES_SIMD {
namespace {

// A tile is kDotRows rows of x by kDotWeights rows of w. Its sums, its vectors of x and one of w fill the registers.
constexpr int64_t kDotRows = kHas32Registers ? 6 : 3;
constexpr int64_t kDotWeights = kLanes < 4 ? kLanes : 4;
// A tile's rows of x, over this depth, stay in the L1 cache.
constexpr int64_t kDotDepth = 1024;
// A task's rows of x stay in the L2 cache.
constexpr int64_t kTaskFloats = int64_t{96} * 1024;

// Walks through memory that will be needed soon, at a steady pace.
struct Lookahead {
  const char* next = nullptr;
  int64_t pace = 0;  // bytes for each cache line of weights that a tile reads
};

// Halves the vectors and doubles the sums in each, until one vector holds all the sums, in order.
template <int kCount>
HWY_INLINE Vector fold(const Vector* vectors) {
  if constexpr (kCount == 1) {
    return vectors[0];
  } else {
    const Vector low = fold<kCount / 2>(vectors);
    const Vector high = fold<kCount / 2>(vectors + kCount / 2);
    return even_lanes(low, high) + odd_lanes(low, high);
  }
}

// Adds x times the rows of w from `first` on to folded[r][first / kDotWeights], for each row r of x.
template <class T, int kRows>
HWY_INLINE void dot_tile(const Block& x, const Block& w, int64_t first, Lookahead& ahead,
                         Vector (&folded)[kRows][kLanes / kDotWeights]) {
  constexpr int64_t kLinesPerStep = ceil_div(kDotWeights * kLanes * sizeof(T), kLineBytes);
  constexpr int64_t kStepsPerLine = ceil_div(kLineBytes, kDotWeights * kLanes * sizeof(T));
  RowReader<T> weights[kDotWeights];
  Vector sums[kRows][kDotWeights];
  STAPES_UNROLL for (int n = 0; n < kDotWeights; ++n) {
    weights[n] = RowReader<T>(w, std::min(first + n, w.rows - 1));
    STAPES_UNROLL for (int r = 0; r < kRows; ++r) sums[r][n] = zeros();
  }
  const float* inputs = x.row<float>(0);
  const int64_t stride = x.matrix.cols;
  for_each_vector(w.cols, [&](int64_t at, auto lanes) {
    STAPES_UNROLL for (int line = 0; line < kLinesPerStep; ++line) {
      __builtin_prefetch(ahead.next);
      ahead.next += ahead.pace / kStepsPerLine;
    }
    Vector input[kRows];
    STAPES_UNROLL for (int r = 0; r < kRows; ++r) input[r] = lanes.load(inputs + r * stride + at);
    STAPES_UNROLL for (int n = 0; n < kDotWeights; ++n) {
      const Vector weight = weights[n].load(at, lanes);
      STAPES_UNROLL for (int r = 0; r < kRows; ++r) sums[r][n] = hn::MulAdd(input[r], weight, sums[r][n]);
    }
  });
  STAPES_UNROLL for (int r = 0; r < kRows; ++r) folded[r][first / kDotWeights] += fold<kDotWeights>(sums[r]);
}

template <class T, int kRows>
void dot_strip(const Block& x, const Block& w, Lookahead& lookahead, float* sums, int64_t stride) {
  Lookahead ahead = lookahead;
  Vector folded[kRows][kLanes / kDotWeights];
  for (auto& row : folded) {
    for (Vector& part : row) part = zeros();
  }
  for (int64_t at = 0; at < w.cols; at += kDotDepth) {
    for (int64_t first = 0; first < w.rows; first += kDotWeights) {
      dot_tile<T, kRows>(x.col_range(at, kDotDepth), w.col_range(at, kDotDepth), first, ahead, folded);
    }
  }
  for (int r = 0; r < kRows; ++r) narrow(fold<kLanes / kDotWeights>(folded[r]), sums + r * stride);
  lookahead = ahead;
}

// x has at most kDotRows rows, and w at most kLanes.
template <int... kIndex>
void dot_any_strip(const Block& x, const Block& w, Lookahead& ahead, float* sums, int64_t stride,
                   std::integer_sequence<int, kIndex...>) {
  with_element_type(w.matrix.dtype, [&]<class T>(T) {
    static constexpr decltype(&dot_strip<T, 1>) kByRows[] = {dot_strip<T, kIndex + 1>...};
    kByRows[x.rows - 1](x, w, ahead, sums, stride);
  });
}

constexpr auto kStripSizes = std::make_integer_sequence<int, kDotRows>();

// The strips share the prefetching of the next block evenly.
void dot_block(const Block& x, const Block& w, const Block& next_w, const Destination& to) {
  Lookahead ahead = {next_w.bytes(), ceil_div(kLineBytes, ceil_div(x.rows, kDotRows))};
  alignas(kLineBytes) float sums[kDotRows * kLanes];
  for (int64_t row = 0, rows = 0; row < x.rows; row += rows) {
    rows = next_tile_rows(x.rows - row, kDotRows);
    const Destination corner = to.at(row, 0);
    corner.prefetch(rows, w.rows);
    dot_any_strip(x.row_range(row, rows), w, ahead, sums, kLanes, kStripSizes);
    corner.store(sums, kLanes, rows, w.rows);
  }
}

}  // namespace

void dot_rows(const Block& x, const Block& w, float* sums, int64_t stride) {
  Lookahead stay = {w.bytes(), 0};
  for (int64_t row = 0; row < x.rows; row += kDotRows) {
    dot_any_strip(x.row_range(row, kDotRows), w, stay, sums + row * stride, stride, kStripSizes);
  }
}

void dot_product(const Context& context, const Matrix& x, const Matrix& w, const Destination& to) {
  const int64_t task_rows = ceil_div(x.rows, ceil_div(x.rows, std::max(kTaskFloats / w.cols, 4 * kDotRows)));
  const int64_t row_tasks = ceil_div(x.rows, task_rows);
  // Whole cache lines of y, so that threads share none.
  const int64_t task_cols =
      round_up(std::max(ceil_div(w.rows, 4 * wanted_tasks(context)), ceil_div(4 * kTaskElements, w.cols * task_rows)),
               kLineFloats);
  const int64_t col_tasks = ceil_div(w.rows, task_cols);

  for_each_with_next(context, row_tasks * col_tasks, [&](int64_t task, int64_t next, int) {
    const auto weights_at = [&](int64_t col) { return Block::of(w).row_range(col, kLanes); };
    const int64_t row = task / col_tasks * task_rows;
    const int64_t first = task % col_tasks * task_cols;
    const int64_t end = std::min(first + task_cols, w.rows);
    for (int64_t col = first; col < end; col += kLanes) {
      const int64_t after_task = next < row_tasks * col_tasks ? next % col_tasks * task_cols : col;
      dot_block(Block::of(x).row_range(row, task_rows), weights_at(col),
                weights_at(col + kLanes < end ? col + kLanes : after_task), to.at(row, col));
    }
  });
}

}  // namespace stapes::cpu::STAPES_SIMD
