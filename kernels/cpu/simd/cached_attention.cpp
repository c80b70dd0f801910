// Attention of single query rows over a cache.
//
// Tiling  Neighbouring rows with the same span, such as the beams of one clip, form a group that reads its keys and
//         values once. A task takes a group and a range of heads, and widens kLanes cache rows at a time, so memory is
//         read in long runs. Each row's sums are its own, so grouping changes no bit.
// Bound   Memory bandwidth.

#include "kernels/cpu/simd/dot_product.h"
#include "kernels/cpu/simd/functions.h"
#include "kernels/cpu/simd/multiplier.h"
#include "kernels/cpu/simd/parallel.h"
#include "kernels/cpu/simd/table.h"

namespace stapes::cpu::STAPES_SIMD {
namespace {

constexpr int64_t kMaxGroupRows = 12;
// kLanes widened cache rows of this many columns stay in the L1 cache.
constexpr int64_t kMaxTaskCols = 384;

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
    const int64_t first_head = first_key_head * sharing_;
    const int64_t heads = key_heads * sharing_;
    const int64_t keys = spans_[2 * row + 1];
    const auto scores = [&](int64_t head) { return memory + scores_at_ + head * rows * score_stride_; };
    const auto sums = [&](int64_t head) { return memory + sums_at_ + head * rows * head_stride_; };
    float* widened = memory + widened_at_;

    const Block queries = Block::of(q_).row_range(row, rows);
    const Block key_cols = Block::of(cache_).col_range(first_key_head * dim, key_heads * dim);
    for_each_key_block(row, key_cols, widened, [&](int64_t first, const Block& k) {
      for (int64_t head = 0; head < heads; ++head) {
        dot_rows(queries.col_range((first_head + head) * dim, dim), k.col_range(head / sharing_ * dim, dim),
                 scores(head) + first, score_stride_);
      }
    });

    for (int64_t i = 0; i < heads * rows; ++i) {
      float* weights = scores(0) + i * score_stride_;
      scale_run(weights, 1 / exponentiate(weights, keys, score_scale(shape_)).total, keys, weights);
    }

    const Block value_cols = Block::of(cache_).col_range(shape_.key_width() + first_key_head * dim, key_heads * dim);
    for_each_key_block(row, value_cols, widened, [&](int64_t first, const Block& v) {
      for (int64_t head = 0; head < heads; ++head) {
        const Panels values = {widened + head / sharing_ * dim, v.rows, dim, widened_stride_, kPanelCols};
        Multiplier::exact().multiply({scores(head) + first, rows, score_stride_}, values,
                                     {sums(head), head_stride_, first > 0});
      }
    });

    for (int64_t head = 0; head < heads; ++head) {
      for (int64_t r = 0; r < rows; ++r) {
        copy_run(sums(head) + r * head_stride_, dim,
                 mixed + (row + r) * shape_.query_width() + (first_head + head) * dim);
      }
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

  // Calls body(first key, those columns in f32) for each kLanes keys of the row's span.
  template <class Body>
  void for_each_key_block(int64_t row, const Block& columns, float* widened, const Body& body) const {
    const int32_t* slots = slots_ + spans_[2 * row];
    const int64_t keys = spans_[2 * row + 1];
    const auto prefetch = [&](int64_t key) {
      if (key < keys) prefetch_to_l2(columns.row_range(slots[key], 1).bytes(), columns.cols * size_of(cache_.dtype));
    };
    for (int64_t key = 0; key < kRowsAhead; ++key) prefetch(key);
    for (int64_t first = 0; first < keys; first += kLanes) {
      const int64_t count = std::min(keys - first, int64_t{kLanes});
      for (int64_t key = first; key < first + count; ++key) {
        prefetch(key + kRowsAhead);
        float* to = widened + (key - first) * widened_stride_;
        widen_row(columns, slots[key], to);
        // The last head's last vector may reach past its columns.
        narrow(zeros(), to + columns.cols);
      }
      body(first, Block::of(widened, count, columns.cols, widened_stride_));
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
  int64_t widened_stride_ = padded_stride(task_key_heads_ * shape_.head_dim + kLanes);
  Layout layout_;
  int64_t widened_at_ = layout_.add(kLanes * widened_stride_);
  int64_t scores_at_ = layout_.add(task_key_heads_ * sharing_ * kMaxGroupRows * score_stride_);
  int64_t sums_at_ = layout_.add(task_key_heads_ * sharing_ * kMaxGroupRows * head_stride_);
};

void cached_attention(const Context& context, const AttentionShape& shape, const Matrix& q, const Matrix& cache,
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

}  // namespace

void add_cached_attention(Kernels& table) { table.cached_attention = cached_attention; }

}  // namespace stapes::cpu::STAPES_SIMD
