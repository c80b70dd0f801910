// Attention within segments, and its gradient.
//
// Tiling  A task packs one head's keys and values once, and takes the queries a block at a time. A block's scores
//         against all keys fit in the cache, so the softmax needs no running rescale and the full matrix never exists.
//         Blocks count from the start of their segment, whatever the batch and the tasks.

#include "kernels/cpu/simd/functions.h"
#include "kernels/cpu/simd/multiplier.h"
#include "kernels/cpu/simd/parallel.h"
#include "kernels/cpu/simd/shared_kernels.h"
#include "kernels/cpu/simd/table.h"

namespace stapes::cpu::STAPES_SIMD {
namespace {

constexpr int64_t kQueryBlock = 2 * kTileRows;
// The gradient also sums over a block's queries, and longer sums make better use of a tile.
constexpr int64_t kGradQueryBlock = 8 * kTileRows;

// One query head of one segment.
struct Head {
  const AttentionOperands& operands;
  int64_t segment;
  int64_t index;

  int64_t first_query() const { return operands.queries.offsets[segment]; }
  int64_t queries() const { return length_of(operands.queries, segment); }
  int64_t keys() const { return length_of(operands.keys, segment); }
  int64_t visible_keys(int64_t query) const { return operands.shape.causal ? query + 1 : keys(); }
  float& log_sum_exp(int64_t query) const {
    return operands.log_sum_exp[(first_query() + query) * operands.shape.heads + index];
  }

  // This head's first element, in a matrix with a row for each query or for each key.
  template <class T>
  T* in_queries(T* matrix, int64_t stride) const {
    return matrix + first_query() * stride + index * operands.shape.head_dim;
  }
  float* in_keys(float* matrix, int64_t stride) const {
    const AttentionShape& shape = operands.shape;
    return matrix + operands.keys.offsets[segment] * stride + index / (shape.heads / shape.kv_heads) * shape.head_dim;
  }

  Block query_block(const float* matrix, int64_t stride) const {
    return Block::of(in_queries(matrix, stride), queries(), operands.shape.head_dim, stride);
  }
  Block key_block(float* matrix) const {
    return Block::of(in_keys(matrix, operands.qkv.kv_stride), keys(), operands.shape.head_dim, operands.qkv.kv_stride);
  }
};

// The sizes of a task's buffers, in floats.
struct AttentionSizes {
  int64_t head_stride;   // a row with an element for each dimension of a head
  int64_t score_stride;  // a row with an element for each key
  int64_t keys_as_cols;  // panels of [head_dim, keys]
  int64_t keys_as_rows;  // panels of [keys, head_dim]

  AttentionSizes(const Multiplier& multiplier, int64_t head_dim, int64_t keys)
      : head_stride(round_up(head_dim, kLineFloats)),
        score_stride(padded_stride(keys)),
        keys_as_cols(Panels::words_for(multiplier.steps(head_dim), keys)),
        keys_as_rows(Panels::words_for(multiplier.steps(keys), head_dim)) {}
};

// Adds WavLM's bias to one query's scores, which are not yet scaled.
void add_position_bias(const Head& head, int64_t query, float* scores) {
  const AttentionShape& shape = head.operands.shape;
  const PositionBias& bias = head.operands.bias;
  const float gain = bias.gates[(head.first_query() + query) * shape.heads + head.index] / score_scale(shape);
  const float* by_distance = bias.table + head.index * (2 * bias.reach + 1) + bias.reach;
  const auto add_to_all = [](float term, int64_t count, float* to) {
    for_each_vector(count, [=](int64_t i, auto lanes) { lanes.store(lanes.load(to + i) + splat(term), to + i); });
  };
  // The keys within reach.
  const int64_t begin = std::max<int64_t>(query - bias.reach, 0);
  const int64_t end = std::min(query + bias.reach + 1, head.keys());
  add_to_all(gain * by_distance[-bias.reach], begin, scores);
  add_scaled_run(by_distance + (begin - query), gain, end - begin, scores + begin);
  add_to_all(gain * by_distance[bias.reach], head.keys() - end, scores + end);
}

class ForwardPass {
 public:
  ForwardPass(const Multiplier& multiplier, const AttentionOperands& operands)
      : multiplier_(multiplier), sizes_(multiplier, operands.shape.head_dim, operands.keys.longest) {}

  int64_t scratch_floats() const { return layout_.size(); }

  void run(const Head& head, int64_t first_query, int64_t end_query, float* memory) const {
    const auto& [shape, qkv, queries, keys, mixed, log_sum_exp, bias] = head.operands;
    const int64_t needed = head.visible_keys(end_query - 1);
    const Panels k = multiplier_.pack_transposed(head.key_block(qkv.k).row_range(0, needed), memory + keys_at_);
    const Panels v = multiplier_.pack(head.key_block(qkv.v).row_range(0, needed), memory + values_at_);
    float* scores = memory + scores_at_;
    float* sums = memory + sums_at_;

    for (int64_t first = first_query; first < end_query; first += kQueryBlock) {
      const Block q = head.query_block(qkv.q, qkv.q_stride).row_range(first, kQueryBlock);
      const int64_t visible = head.visible_keys(first + q.rows - 1);
      // Each product hides the wait for what comes after it: the place of these results, and the next queries.
      BlockFetcher ahead(head.query_block(mixed, shape.query_width()).row_range(first, kQueryBlock));
      multiplier_.multiply(multiplier_.pack_rows(q, memory + queries_at_, sizes_.head_stride), k.first_cols(visible),
                           {scores, sizes_.score_stride}, ahead);

      float totals[kQueryBlock];
      for (int64_t r = 0; r < q.rows; ++r) {
        float* row = scores + r * sizes_.score_stride;
        const int64_t count = head.visible_keys(first + r);
        if (bias.gates != nullptr) add_position_bias(head, first + r, row);
        const Softmax softmax = multiplier_.pack_exponentials(row, count, visible, score_scale(head.operands.shape));
        totals[r] = softmax.total;
        head.log_sum_exp(first + r) = softmax.log_sum_exp();
      }

      ahead = BlockFetcher(head.query_block(qkv.q, qkv.q_stride).row_range(first + q.rows, kQueryBlock));
      multiplier_.multiply({scores, q.rows, sizes_.score_stride}, v.first_steps(multiplier_.steps(visible)),
                           {sums, sizes_.head_stride}, ahead);
      for (int64_t r = 0; r < q.rows; ++r) {
        scale_run(sums + r * sizes_.head_stride, 1 / totals[r], shape.head_dim,
                  head.in_queries(mixed, shape.query_width()) + (first + r) * shape.query_width());
      }
    }
  }

 private:
  const Multiplier& multiplier_;
  AttentionSizes sizes_;
  Layout layout_;
  int64_t keys_at_ = layout_.add(sizes_.keys_as_cols);
  int64_t values_at_ = layout_.add(sizes_.keys_as_rows);
  int64_t queries_at_ = layout_.add(kQueryBlock * sizes_.head_stride);
  int64_t scores_at_ = layout_.add(kQueryBlock * sizes_.score_stride);
  int64_t sums_at_ = layout_.add(kQueryBlock * sizes_.head_stride);
};

// With p = softmax(scale q k^T):  dv = p^T d_mixed,  ds = scale p (d_mixed v^T - d_mixed . mixed),
// dq = ds k,  dk = ds^T q.  One task owns a key head's dk and dv, so no two threads add to one value.
class BackwardPass {
 public:
  BackwardPass(const Multiplier& multiplier, const AttentionOperands& operands, const float* d_mixed, const Qkv& d_qkv)
      : multiplier_(multiplier),
        operands_(operands),
        d_mixed_(d_mixed),
        d_qkv_(d_qkv),
        sizes_(multiplier, operands.shape.head_dim, operands.keys.longest) {}

  int64_t scratch_floats() const { return layout_.size(); }

  void run(int64_t segment, int64_t key_head, float* memory) const {
    const int64_t sharing = operands_.shape.heads / operands_.shape.kv_heads;
    const Head first_head = {operands_, segment, key_head * sharing};
    const PackedKeys packed = {multiplier_.pack_transposed(first_head.key_block(operands_.qkv.k), memory + k_cols_at_),
                               multiplier_.pack_transposed(first_head.key_block(operands_.qkv.v), memory + v_cols_at_),
                               multiplier_.pack(first_head.key_block(operands_.qkv.k), memory + k_rows_at_)};
    fill_run(0, first_head.keys() * sizes_.head_stride, memory + dk_at_);
    fill_run(0, first_head.keys() * sizes_.head_stride, memory + dv_at_);

    for (int64_t index = first_head.index; index < first_head.index + sharing; ++index) {
      for (int64_t first = 0; first < first_head.queries(); first += kGradQueryBlock) {
        run_block({operands_, segment, index}, first, packed, memory);
      }
    }
    copy_rows(memory + dk_at_, first_head.keys(), first_head.in_keys(d_qkv_.k, d_qkv_.kv_stride), d_qkv_.kv_stride);
    copy_rows(memory + dv_at_, first_head.keys(), first_head.in_keys(d_qkv_.v, d_qkv_.kv_stride), d_qkv_.kv_stride);
  }

 private:
  struct PackedKeys {
    Panels k_as_cols;
    Panels v_as_cols;
    Panels k_as_rows;
  };

  void run_block(const Head& head, int64_t first, const PackedKeys& packed, float* memory) const {
    const int64_t width = operands_.shape.query_width();
    const Block q = head.query_block(operands_.qkv.q, operands_.qkv.q_stride).row_range(first, kGradQueryBlock);
    const Block d_mixed = head.query_block(d_mixed_, width).row_range(first, kGradQueryBlock);
    const Block mixed = head.query_block(operands_.mixed, width).row_range(first, kGradQueryBlock);
    const int64_t visible = head.visible_keys(first + q.rows - 1);
    const int64_t stride = sizes_.score_stride;
    float* p = memory + p_at_;
    float* ds = memory + ds_at_;
    float* rows = memory + rows_at_;

    multiplier_.multiply(multiplier_.pack_rows(q, rows, sizes_.head_stride), packed.k_as_cols.first_cols(visible),
                         {p, stride});
    multiplier_.multiply(multiplier_.pack_rows(d_mixed, rows, sizes_.head_stride), packed.v_as_cols.first_cols(visible),
                         {ds, stride});
    for (int64_t r = 0; r < q.rows; ++r) {
      const float expected = dot_of_runs(d_mixed.row<float>(r), mixed.row<float>(r), q.cols);
      const int64_t count = head.visible_keys(first + r);
      softmax_gradient(head.log_sum_exp(first + r), expected, count, p + r * stride, ds + r * stride);
      fill_run(0, visible - count, p + r * stride + count);
      fill_run(0, visible - count, ds + r * stride + count);
    }

    const Block ds_block = Block::of(ds, q.rows, visible, stride);
    add_transposed_product(Block::of(p, q.rows, visible, stride), d_mixed, memory + dv_at_, memory);
    add_transposed_product(ds_block, q, memory + dk_at_, memory);
    multiplier_.multiply(multiplier_.pack_rows(ds_block, p, stride),
                         packed.k_as_rows.first_steps(multiplier_.steps(visible)), {rows, sizes_.head_stride});
    copy_rows(rows, q.rows, head.in_queries(d_qkv_.q, d_qkv_.q_stride) + first * d_qkv_.q_stride, d_qkv_.q_stride);
  }

  // Turns a row of q k^T into p, and a row of d_mixed v^T into ds.
  void softmax_gradient(float log_sum_exp, float expected, int64_t count, float* p, float* ds) const {
    const Vector scale = splat(score_scale(operands_.shape));
    for_each_vector(count, [=](int64_t i, auto lanes) {
      const Vector weight = exp2((lanes.load(p + i) * scale - splat(log_sum_exp)) * splat(kLog2E));
      lanes.store(weight, p + i);
      lanes.store(scale * weight * (lanes.load(ds + i) - splat(expected)), ds + i);
    });
  }

  // sums[keys, head_dim] += by_key^T by_dim, where both have a row for each query.
  void add_transposed_product(const Block& by_key, const Block& by_dim, float* sums, float* memory) const {
    const Panels right = multiplier_.pack(by_dim, memory + right_at_);
    for (int64_t key = 0; key < by_key.cols; key += kPanelCols) {
      const Panels left = multiplier_.pack(by_key.col_range(key, kPanelCols), memory + left_at_);
      multiplier_.multiply(left.as_rows(), right, {sums + key * sizes_.head_stride, sizes_.head_stride, true});
    }
  }

  void copy_rows(const float* from, int64_t rows, float* to, int64_t stride) const {
    for (int64_t r = 0; r < rows; ++r) {
      prefetch_to_l2(to + (r + kRowsAhead) * stride, operands_.shape.head_dim * sizeof(float));
      copy_run(from + r * sizes_.head_stride, operands_.shape.head_dim, to + r * stride);
    }
  }

  const Multiplier& multiplier_;
  const AttentionOperands& operands_;
  const float* d_mixed_;
  Qkv d_qkv_;
  AttentionSizes sizes_;
  Layout layout_;
  int64_t k_cols_at_ = layout_.add(sizes_.keys_as_cols);
  int64_t v_cols_at_ = layout_.add(sizes_.keys_as_cols);
  int64_t k_rows_at_ = layout_.add(sizes_.keys_as_rows);
  int64_t dk_at_ = layout_.add(operands_.keys.longest * sizes_.head_stride);
  int64_t dv_at_ = layout_.add(operands_.keys.longest * sizes_.head_stride);
  int64_t p_at_ = layout_.add(kGradQueryBlock * sizes_.score_stride);
  int64_t ds_at_ = layout_.add(kGradQueryBlock * sizes_.score_stride);
  int64_t rows_at_ = layout_.add(kGradQueryBlock * sizes_.head_stride);
  int64_t left_at_ = layout_.add(Panels::words_for(kGradQueryBlock, kPanelCols));
  int64_t right_at_ = layout_.add(Panels::words_for(kGradQueryBlock, operands_.shape.head_dim));
};

void attention_grad(const Context& context, const AttentionOperands& operands, const float* d_mixed, const Qkv& d_qkv) {
  const BackwardPass pass(Multiplier::of(context), operands, d_mixed, d_qkv);
  const Workspace workspace(context, 0, pass.scratch_floats());
  const int64_t key_heads = operands.shape.kv_heads;
  context.pool.for_each(operands.queries.count * key_heads, [&](int64_t task, int thread) {
    pass.run(task / key_heads, task % key_heads, workspace.of_thread(thread));
  });
}

}  // namespace

void attention(const Context& context, const AttentionOperands& operands) {
  const ForwardPass pass(Multiplier::of(context), operands);
  const Workspace workspace(context, 0, pass.scratch_floats());
  // With few heads for many threads, tasks divide the queries too.
  const int64_t heads = int64_t{operands.queries.count} * operands.shape.heads;
  const int64_t task_queries =
      round_up(ceil_div(operands.queries.longest, ceil_div(wanted_tasks(context), heads)), 8 * kQueryBlock);

  context.pool.for_each(heads * ceil_div(operands.queries.longest, task_queries), [&](int64_t task, int thread) {
    const Head head = {operands, task % heads / operands.shape.heads, task % operands.shape.heads};
    const int64_t first = task / heads * task_queries;
    const int64_t end = std::min(first + task_queries, head.queries());
    if (first < end) pass.run(head, first, end, workspace.of_thread(thread));
  });
}

void add_attention(Kernels& table) {
  table.attention = attention;
  table.attention_grad = attention_grad;
}

}  // namespace stapes::cpu::STAPES_SIMD
