// Attention of single query rows over a cache.
//
// Tiling  Neighbouring rows with the same span, such as the beams of one clip, form a group that reads its keys and
//         values once. A task takes a group and a range of heads, and kLanes cache rows at a time, so memory is read in
//         long runs. Each row's sums are its own, so grouping changes no bit.
//         The rows of a prompt, whose spans grow by one from a single key, go through causal attention instead.
// Bound   Memory bandwidth.

#include <utility>

#include "kernels/cpu/simd/block.h"
#include "kernels/cpu/simd/functions.h"
#include "kernels/cpu/simd/parallel.h"
#include "kernels/cpu/simd/shared_kernels.h"
#include "kernels/cpu/simd/table.h"

namespace stapes::cpu::STAPES_SIMD {
namespace {

constexpr int64_t kMaxGroupRows = 12;
// kLanes cache rows of this many columns, and the next kLanes, stay in the L1 cache.
constexpr int64_t kMaxTaskCols = 768;
constexpr int64_t kMinPromptRows = 8;
constexpr int kTileQueries = kHas32Registers ? 5 : 3;
constexpr int kTileKeys = kLanes < 4 ? kLanes : 4;

// The queries that share a key head, against one block of its keys or values.
template <class T>
struct HeadBlock {
  const T* const* cached;    // kLanes rows, of which `count` are real
  const T* const* upcoming;  // kLanes runs of `dim` elements to prefetch
  int64_t count;
  int64_t first_col;
  int64_t dim;
  float* by_dim;  // the queries, or the sums of values
  int64_t dim_stride;
  float* by_key;  // the scores, or their softmax
  int64_t key_stride;

  template <int kQueries>
  void score() const {
    Vector folded[kQueries][kLanes / kTileKeys];
    for (int first = 0; first < kLanes; first += kTileKeys) {
      Vector sums[kQueries][kTileKeys];
      STAPES_UNROLL for (int q = 0; q < kQueries; ++q) {
        STAPES_UNROLL for (int k = 0; k < kTileKeys; ++k) sums[q][k] = zeros();
      }
      for_each_vector(dim, [&](int64_t i, auto lanes) {
        STAPES_UNROLL for (int k = 0; k < kTileKeys; ++k) {
          __builtin_prefetch(upcoming[first + k] + i);
          const Vector key = lanes.load(cached[first + k] + first_col + i);
          STAPES_UNROLL for (int q = 0; q < kQueries; ++q) {
            sums[q][k] = hn::MulAdd(lanes.load(by_dim + q * dim_stride + i), key, sums[q][k]);
          }
        }
      });
      STAPES_UNROLL for (int q = 0; q < kQueries; ++q) folded[q][first / kTileKeys] = fold<kTileKeys>(sums[q]);
    }
    for (int q = 0; q < kQueries; ++q) narrow(fold<kLanes / kTileKeys>(folded[q]), by_key + q * key_stride);
  }

  template <int kQueries>
  void mix() const {
    int64_t at = 0;
    for (; at + kTileKeys * kLanes <= dim; at += kTileKeys * kLanes) mix_columns<kQueries, kTileKeys>(at, Whole());
    for (; at < dim; at += kLanes) mix_columns<kQueries, 1>(at, Part{std::min(dim - at, int64_t{kLanes})});
  }

  template <int kQueries, int kVectors, class Lanes>
  HWY_INLINE void mix_columns(int64_t at, Lanes lanes) const {
    Vector sums[kQueries][kVectors];
    STAPES_UNROLL for (int q = 0; q < kQueries; ++q) {
      STAPES_UNROLL for (int v = 0; v < kVectors; ++v) sums[q][v] = widen(by_dim + q * dim_stride + at + v * kLanes);
    }
    for (int64_t key = 0; key < count; ++key) {
      STAPES_UNROLL for (int v = 0; v < kVectors; ++v) {
        __builtin_prefetch(upcoming[key] + at + v * kLanes);
        const Vector value = lanes.load(cached[key] + first_col + at + v * kLanes);
        STAPES_UNROLL for (int q = 0; q < kQueries; ++q) {
          sums[q][v] = hn::MulAdd(splat(by_key[q * key_stride + key]), value, sums[q][v]);
        }
      }
    }
    STAPES_UNROLL for (int q = 0; q < kQueries; ++q) {
      STAPES_UNROLL for (int v = 0; v < kVectors; ++v) narrow(sums[q][v], by_dim + q * dim_stride + at + v * kLanes);
    }
  }

  template <int... kIndex>
  void run(bool mixes, int64_t queries, std::integer_sequence<int, kIndex...>) {
    static constexpr void (HeadBlock::* kByQueries[2][kTileQueries])()
        const = {{&HeadBlock::score<kIndex + 1>...}, {&HeadBlock::mix<kIndex + 1>...}};
    for (int64_t tile = 0; queries > 0; queries -= tile, by_dim += tile * dim_stride, by_key += tile * key_stride) {
      tile = next_tile_rows(queries, kTileQueries);
      (this->*kByQueries[mixes][tile - 1])();
    }
  }
};

class CachedPass {
 public:
  CachedPass(const AttentionShape& shape, const Matrix& q, const Matrix& cache, const int32_t* slots,
             const int32_t* spans, int64_t task_key_heads)
      : shape_(shape), q_(q), cache_(cache), slots_(slots), spans_(spans), task_key_heads_(task_key_heads) {}

  int64_t scratch_floats() const { return layout_.size(); }

  // Does nothing unless the row is the first of its group.
  void run(int64_t row, int64_t first_key_head, float* mixed, float* memory) const {
    const int64_t rows = group_rows(row);
    if (rows == 0) return;
    const int64_t dim = shape_.head_dim;
    const int64_t key_heads = std::min(task_key_heads_, shape_.kv_heads - first_key_head);
    const int64_t queries = key_heads * sharing_ * rows;  // by head, then by row
    const int64_t keys = spans_[2 * row + 1];
    const auto head_col = [&](int64_t query) { return (first_key_head * sharing_ + query / rows) * dim; };
    const auto by_dim = [&](int64_t query) { return memory + by_dim_at_ + query * head_stride_; };
    const auto pass_over = [&](bool values) {
      const Block columns = Block::of(cache_).col_range(first_key_head * dim, key_heads * dim);
      if (cache_.dtype == DType::f16) return pass<float16_t>(row, sharing_ * rows, columns, values, memory);
      pass<float>(row, sharing_ * rows, columns, values, memory);
    };

    for (int64_t i = 0; i < queries; ++i) copy_run(q_.f32() + (row + i % rows) * q_.cols + head_col(i), dim, by_dim(i));
    pass_over(/*values=*/false);
    for (int64_t i = 0; i < queries; ++i) {
      float* weights = memory + by_key_at_ + i * score_stride_;
      scale_run(weights, 1 / exponentiate(weights, keys, score_scale(shape_)).total, keys, weights);
    }
    fill_run(0, queries * head_stride_, by_dim(0));
    pass_over(/*values=*/true);
    for (int64_t i = 0; i < queries; ++i) {
      copy_run(by_dim(i), dim, mixed + (row + i % rows) * shape_.query_width() + head_col(i));
    }
  }

 private:
  bool same_span(int64_t a, int64_t b) const {
    return spans_[2 * a] == spans_[2 * b] && spans_[2 * a + 1] == spans_[2 * b + 1];
  }

  // The rows of the group that starts at this row, or 0 if none does.
  int64_t group_rows(int64_t row) const {
    int64_t before = 0;
    while (before < row && same_span(row - before - 1, row)) ++before;
    if (before % kMaxGroupRows != 0) return 0;
    int64_t rows = 1;
    while (rows < kMaxGroupRows && row + rows < q_.rows && same_span(row + rows, row)) ++rows;
    return rows;
  }

  int64_t longest_span() const {
    int64_t longest = 0;
    for (int64_t row = 0; row < q_.rows; ++row) longest = std::max<int64_t>(longest, spans_[2 * row + 1]);
    return longest;
  }

  // Takes the span's keys, or its values, a block at a time. Each head fetches its share of the next block, in order of
  // address.
  template <class T>
  void pass(int64_t row, int64_t queries_per_head, const Block& key_columns, bool values, float* memory) const {
    const int32_t* slots = slots_ + spans_[2 * row];
    const int64_t keys = spans_[2 * row + 1];
    const int64_t key_heads = key_columns.cols / shape_.head_dim;
    // The values follow the keys, as if they were more of them.
    const auto cached = [&](int64_t index) {
      return index < keys ? key_columns.row<T>(slots[index])
                          : key_columns.row<T>(slots[index - keys]) + shape_.key_width();
    };
    const int64_t start = values ? keys : 0;
    for (int64_t k = 0; !values && k < std::min(keys, int64_t{kLanes}); ++k) {
      prefetch_to_l2(cached(k), key_columns.cols * sizeof(T));
    }

    for (int64_t first = 0; first < keys; first += kLanes) {
      const int64_t count = std::min(keys - first, int64_t{kLanes});
      const T* block[kLanes];
      const T* next_block[kLanes];
      for (int64_t k = 0; k < kLanes; ++k) {
        block[k] = cached(start + first + std::min(k, count - 1));
        next_block[k] = cached(std::min(start + first + count + k, 2 * keys - 1));
      }
      const T* const* next_row = next_block;
      for (int64_t head = 0, next_col = 0; head < key_heads; ++head) {
        const T* upcoming[kLanes];
        for (const T*& run : upcoming) {
          run = *next_row + next_col;
          next_col += shape_.head_dim;
          if (next_col < key_columns.cols) continue;
          next_col = 0;
          ++next_row;
        }
        const int64_t query = head * queries_per_head;
        HeadBlock<T>{block,           upcoming,
                     count,           head * shape_.head_dim,
                     shape_.head_dim, memory + by_dim_at_ + query * head_stride_,
                     head_stride_,    memory + by_key_at_ + query * score_stride_ + first,
                     score_stride_}
            .run(values, queries_per_head, std::make_integer_sequence<int, kTileQueries>());
      }
    }
  }

  AttentionShape shape_;
  Matrix q_;
  Matrix cache_;
  const int32_t* slots_;
  const int32_t* spans_;
  int64_t task_key_heads_;
  int64_t sharing_ = shape_.heads / shape_.kv_heads;
  int64_t head_stride_ = round_up(shape_.head_dim, kLineFloats);
  int64_t score_stride_ = padded_stride(longest_span());
  Layout layout_;
  int64_t by_key_at_ = layout_.add(task_key_heads_ * sharing_ * kMaxGroupRows * score_stride_);
  int64_t by_dim_at_ = layout_.add(task_key_heads_ * sharing_ * kMaxGroupRows * head_stride_);
};

void attend_row_by_row(const Context& context, const AttentionShape& shape, const Matrix& q, const Matrix& cache,
                       const int32_t* slots, const int32_t* spans, float* mixed) {
  const int64_t wanted_ranges = std::max(ceil_div(shape.key_width(), kMaxTaskCols),
                                         ceil_div(context.pool.threads(), ceil_div(q.rows, kMaxGroupRows)));
  const int64_t task_key_heads = ceil_div(shape.kv_heads, wanted_ranges);
  const int64_t ranges = ceil_div(shape.kv_heads, task_key_heads);
  const CachedPass pass(shape, q, cache, slots, spans, task_key_heads);
  const Workspace workspace(context, 0, pass.scratch_floats());
  context.pool.for_each(q.rows * ranges, [&](int64_t task, int thread) {
    pass.run(task / ranges, task % ranges * task_key_heads, mixed, workspace.of_thread(thread));
  });
}

void attend_as_prompt(const Context& context, Scratch& staging, AttentionShape shape, const Matrix& q,
                      const Matrix& cache, const int32_t* slots, float* mixed) {
  float* widened = staging.reserve(q.rows * (cache.cols + shape.heads));
  for_each_row(context, q.rows, cache.cols,
               [&](int64_t row) { widen_row(Block::of(cache), slots[row], widened + row * cache.cols); });
  const int32_t offsets[] = {0, static_cast<int32_t>(q.rows)};
  const Segments prompt = {offsets, 1, offsets[1]};
  shape.causal = true;
  attention(context, {shape,
                      {q.f32(), widened, widened + shape.key_width(), q.cols, cache.cols},
                      prompt,
                      prompt,
                      mixed,
                      widened + q.rows * cache.cols});
}

void cached_attention(const Context& context, Scratch& staging, const AttentionShape& shape, const Matrix& q,
                      const Matrix& cache, const int32_t* slots, const int32_t* spans, float* mixed) {
  // The rows of the prompt that starts at this row, or 0 if none does.
  const auto prompt_rows = [&](int64_t row) {
    int64_t rows = 0;
    while (row + rows < q.rows && spans[2 * (row + rows)] == spans[2 * row] &&
           spans[2 * (row + rows) + 1] == rows + 1) {
      ++rows;
    }
    return rows >= kMinPromptRows ? rows : 0;
  };
  for (int64_t row = 0; row < q.rows;) {
    Matrix part = {q.f32() + row * q.cols, DType::f32, prompt_rows(row), q.cols};
    float* to = mixed + row * shape.query_width();
    if (part.rows > 0) {
      attend_as_prompt(context, staging, shape, part, cache, slots + spans[2 * row], to);
    } else {
      while (row + part.rows < q.rows && prompt_rows(row + part.rows) == 0) ++part.rows;
      attend_row_by_row(context, shape, part, cache, slots, spans + 2 * row, to);
    }
    row += part.rows;
  }
}

}  // namespace

void add_cached_attention(Kernels& table) { table.cached_attention = cached_attention; }

}  // namespace stapes::cpu::STAPES_SIMD
