#include "kernels/cpu/simd/dot_product.h"

#include <utility>

namespace stapes::cpu::STAPES_SIMD {
namespace {

// A tile is kDotRows rows of x by kDotWeights rows of w. Its sums, its vectors of x and one of w fill the registers.
constexpr int64_t kDotRows = kHas32Registers ? 6 : 3;
constexpr int64_t kDotWeights = kLanes < 4 ? kLanes : 4;
// A tile's rows of x, over this depth, stay in the L1 cache.
constexpr int64_t kDotDepth = 1024;

// Adds x times the rows of w from `first` on to folded[r][first / kDotWeights], for each row r of x.
template <class T, int kRows>
HWY_INLINE void dot_tile(const Block& x, const Block& w, int64_t first, Lookahead& ahead,
                         Vector (&folded)[kRows][kLanes / kDotWeights]) {
  RowReader<T> weights[kDotWeights];
  Vector sums[kRows][kDotWeights];
  STAPES_UNROLL for (int n = 0; n < kDotWeights; ++n) {
    weights[n] = RowReader<T>(w, std::min(first + n, w.rows - 1));
    STAPES_UNROLL for (int r = 0; r < kRows; ++r) sums[r][n] = zeros();
  }
  const float* inputs = x.row<float>(0);
  const int64_t stride = x.matrix.cols;
  for_each_vector(w.cols, [&](int64_t at, auto lanes) {
    ahead.fetch_for(kDotWeights * kLanes * sizeof(T));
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

void dot_block(const Block& x, const Block& w, Lookahead ahead, const Destination& to) {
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

void dot_product(const Context& context, const Matrix& x, const Matrix& w, const Destination& to) {
  for_each_strip(context, x.rows, w, {w.cols, 1, kLanes}, [&](const Strip& strip, int) {
    dot_block(Block::of(x).row_range(strip.row, strip.rows), Block::of(w).row_range(strip.col, kLanes),
              strip.lookahead(w, kDotRows), to.at(strip.row, strip.col));
  });
}

}  // namespace stapes::cpu::STAPES_SIMD
