#include "runtime/ops/attention.h"

#include <algorithm>
#include <cassert>
#include <cmath>

#include "runtime/graph.h"
#include "runtime/ops/elementwise.h"

namespace stapes {
namespace {

double score_scale(const AttentionShape& shape) { return 1 / std::sqrt(static_cast<double>(shape.head_dim)); }

int64_t key_column(const AttentionShape& shape, int32_t head) {
  return int64_t{head / (shape.heads / shape.kv_heads)} * shape.head_dim;
}

double dot(const float* a, const float* b, int32_t count) {
  double sum = 0;
  for (int32_t i = 0; i < count; ++i) sum += double{a[i]} * b[i];
  return sum;
}

// One query's softmax over its keys, mixed into out. `scores` starts as each key's bias. Gives their log-sum-exp.
template <class Key, class Val>
float attend(const AttentionShape& shape, const float* query, std::vector<double> scores, Key key, Val value,
             float* out) {
  const int64_t count = std::ssize(scores);
  for (int64_t j = 0; j < count; ++j) {
    for (int32_t d = 0; d < shape.head_dim; ++d) scores[j] += score_scale(shape) * query[d] * key(j, d);
  }
  const double largest = std::ranges::max(scores);
  double total = 0;
  for (double& score : scores) total += score = std::exp(score - largest);
  for (int32_t d = 0; d < shape.head_dim; ++d) {
    double sum = 0;
    for (int64_t j = 0; j < count; ++j) sum += scores[j] * value(j, d);
    out[d] = static_cast<float>(sum / total);
  }
  return static_cast<float>(largest + std::log(total));
}

// Calls visit(query row, head, first key row, key count) for every query and head.
template <class Visit>
void for_each_query(const AttentionShape& shape, std::span<const Tensor> packed, Visit visit) {
  const std::span<const int32_t> queries = packed.front().host_offsets;
  const std::span<const int32_t> keys = packed.back().host_offsets;
  assert(queries.size() == keys.size());
  for (size_t s = 0; s + 1 < queries.size(); ++s) {
    for (int64_t row = queries[s]; row < queries[s + 1]; ++row) {
      const int64_t count = shape.causal ? row - queries[s] + 1 : keys[s + 1] - keys[s];
      for (int32_t head = 0; head < shape.heads; ++head) visit(row, head, int64_t{keys[s]}, count);
    }
  }
}

void attend_in_segments(const AttentionShape& shape, std::span<const Tensor> packed, const PositionBias& bias,
                        std::span<const Tensor> out) {
  const Qkv x = split_qkv(shape, packed);
  for_each_query(shape, packed, [&](int64_t row, int32_t head, int64_t first, int64_t count) {
    const int64_t result = row * shape.heads + head;
    std::vector<double> biases(count);
    for (int64_t j = 0; bias.gates && j < count; ++j) {
      const int64_t distance = std::clamp<int64_t>(first + j - row, -bias.reach, bias.reach);
      biases[j] = double{bias.gates[result]} * bias.table[head * (2 * bias.reach + 1) + bias.reach + distance];
    }
    const auto at = [&](int64_t j, int32_t d) { return (first + j) * x.kv_stride + key_column(shape, head) + d; };
    out[1].f32()[result] = attend(
        shape, x.q + row * x.q_stride + head * shape.head_dim, std::move(biases),
        [&](int64_t j, int32_t d) { return x.k[at(j, d)]; }, [&](int64_t j, int32_t d) { return x.v[at(j, d)]; },
        out[0].f32() + result * shape.head_dim);
  });
}

bool is_valid(const AttentionShape& shape) {
  return shape.head_dim > 0 && shape.kv_heads > 0 && shape.heads > 0 && shape.heads % shape.kv_heads == 0;
}

}  // namespace

std::vector<ValueType> Attention::infer(std::span<const ValueType> in) const {
  require(is_valid(shape), "a whole number of query heads for each key head");
  if (in.size() == 1) {
    require(in[0].cols == shape.query_width() + 2 * shape.key_width(), "the columns [q | k | v]");
  } else {
    require(in[0].cols == shape.query_width() && in[1].cols == 2 * shape.key_width(), "the columns [q] and [k | v]");
    require(!shape.causal, "queries and keys on one axis to be causal");
  }
  return {{in[0].rows, shape.query_width()}, {in[0].rows, shape.heads}};
}

void Attention::reference(const Call& call) const { attend_in_segments(shape, call.in, {}, call.out); }

void Attention::differentiate(Backward& b) const {
  assert(!b.d_out[1]);
  std::vector<Value> operands = {b.d_out[0], b.out[0], b.out[1]};
  for (const Value in : b.in) operands.push_back(in);
  b.d_in = b.graph.apply(std::make_shared<AttentionGrad>(shape), operands);
}

std::vector<ValueType> AttentionGrad::infer(std::span<const ValueType> in) const {
  const std::span<const ValueType> packed = in.subspan(3);
  const std::vector<ValueType> forward = Attention(shape).infer(packed);
  require(in[0] == forward[0] && in[1] == forward[0] && in[2] == forward[1], "the results of the matching attention");
  return {packed.begin(), packed.end()};
}

// With p the softmax: dv = p^T dy, and d_score = p * (dy . v - dy . y), which then splits between q and k.
void AttentionGrad::reference(const Call& call) const {
  for (const Tensor& out : call.out) std::fill_n(out.f32(), out.size(), 0.0F);
  const Qkv x = split_qkv(shape, call.in.subspan(3));
  const Qkv dx = split_qkv(shape, call.out);
  for_each_query(shape, call.in.subspan(3), [&](int64_t row, int32_t head, int64_t first, int64_t count) {
    const int64_t query = row * x.q_stride + head * shape.head_dim;
    const int64_t result = row * shape.heads + head;
    const float* dy = call.in[0].f32() + result * shape.head_dim;
    const double dy_dot_y = dot(dy, call.in[1].f32() + result * shape.head_dim, shape.head_dim);
    for (int64_t j = 0; j < count; ++j) {
      const int64_t key = (first + j) * x.kv_stride + key_column(shape, head);
      const double p =
          std::exp(score_scale(shape) * dot(x.q + query, x.k + key, shape.head_dim) - call.in[2].f32()[result]);
      const double d_score = score_scale(shape) * p * (dot(dy, x.v + key, shape.head_dim) - dy_dot_y);
      for (int32_t d = 0; d < shape.head_dim; ++d) {
        dx.v[key + d] += static_cast<float>(p * dy[d]);
        dx.k[key + d] += static_cast<float>(d_score * x.q[query + d]);
        dx.q[query + d] += static_cast<float>(d_score * x.k[key + d]);
      }
    }
  });
}

std::vector<ValueType> BiasedAttention::infer(std::span<const ValueType> in) const {
  require(!shape.causal, "every key in view");
  require(in[1] == ValueType{in[0].rows, shape.heads}, "a gate for each row and head");
  require(in[2].rows == Axis::fixed(shape.heads) && in[2].cols % 2 == 1, "a table [heads, 2 * reach + 1]");
  return Attention(shape).infer(in.first(1));
}

void BiasedAttention::reference(const Call& call) const {
  attend_in_segments(shape, call.in.first(1), bias(call), call.out);
}

std::vector<ValueType> PositionGates::infer(std::span<const ValueType> in) const {
  require(in[1].rows == Axis::fixed(8) && in[0].cols == heads * in[1].cols, "a weight [8, head_dim]");
  require(in[2] == ValueType{Axis::fixed(1), 8} && in[3] == ValueType{Axis::fixed(1), heads},
          "a bias [1, 8] and a constant [1, heads]");
  return {{in[0].rows, heads}};
}

void PositionGates::reference(const Call& call) const {
  const auto head_dim = static_cast<int32_t>(call.in[1].cols);
  for (int64_t i = 0; i < call.out[0].size(); ++i) {
    const auto sigmoid_of_four = [&](int64_t first) {
      double sum = 0;
      for (int64_t n = first; n < first + 4; ++n) {
        sum += dot(call.in[0].f32() + i * head_dim, call.in[1].f32() + n * head_dim, head_dim) + call.in[2].f32()[n];
      }
      return activate_reference(Activation::sigmoid, sum);
    };
    const double constant = call.in[3].f32()[i % heads];
    call.out[0].f32()[i] = static_cast<float>(sigmoid_of_four(0) * (sigmoid_of_four(4) * constant - 1) + 2);
  }
}

std::vector<ValueType> CachedAttention::infer(std::span<const ValueType> in) const {
  require(is_valid(shape), "a whole number of query heads for each key head");
  require(in[0].cols >= shape.query_width() && in[1].cols == 2 * shape.key_width(), "q, and a cache of [k | v]");
  require(in[2].dtype == DType::i32 && in[3] == ValueType{in[0].rows, 2, DType::i32}, "i32 slots, and a span per row");
  return {{in[0].rows, shape.query_width()}};
}

void CachedAttention::reference(const Call& call) const {
  const Tensor& q = call.in[0];
  const Tensor& cache = call.in[1];
  for (int64_t row = 0; row < q.rows; ++row) {
    const int32_t* slots = call.in[2].i32() + call.in[3].i32()[2 * row];
    for (int32_t head = 0; head < shape.heads; ++head) {
      const int64_t column = key_column(shape, head);
      attend(
          shape, q.f32() + row * q.cols + head * shape.head_dim, std::vector<double>(call.in[3].i32()[2 * row + 1]),
          [&](int64_t j, int32_t d) { return element(cache, slots[j], column + d); },
          [&](int64_t j, int32_t d) { return element(cache, slots[j], shape.key_width() + column + d); },
          call.out[0].f32() + (row * shape.heads + head) * shape.head_dim);
    }
  }
}

Value self_attention(Graph& g, Value qkv, AttentionShape shape) { return g.emit(Attention(shape), {qkv}); }

Value cross_attention(Graph& g, Value q, Value kv, AttentionShape shape) { return g.emit(Attention(shape), {q, kv}); }

Value biased_self_attention(Graph& g, Value qkv, Value gates, Value table, AttentionShape shape) {
  return g.emit(BiasedAttention(shape), {qkv, gates, table});
}

Value position_gates(Graph& g, Value x, Value weight, Value bias, Value constant, int32_t heads) {
  return g.emit(PositionGates(heads), {x, weight, bias, constant});
}

Value cached_attention(Graph& g, Value q, Value cache, Value slots, Value spans, AttentionShape shape) {
  return g.emit(CachedAttention(shape), {q, cache, slots, spans});
}

}  // namespace stapes
