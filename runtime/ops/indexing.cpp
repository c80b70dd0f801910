#include "runtime/ops/indexing.h"

#include <algorithm>

#include "runtime/graph.h"

namespace stapes {
namespace {

ValueType indices_on(const Axis& rows) { return {rows, 1, DType::i32}; }

}  // namespace

std::vector<ValueType> GatherRows::infer(std::span<const ValueType> in) const {
  require(in[1] == indices_on(in[1].rows), "one column of i32 indices");
  return {{in[1].rows, in[0].cols}};
}

void GatherRows::reference(const Call& call) const {
  const Tensor& y = call.out[0];
  for (int64_t r = 0; r < y.rows; ++r) {
    const int32_t index = call.in[1].i32()[r];
    for (int64_t c = 0; c < y.cols; ++c) set_element(y, r, c, index < 0 ? 0 : element(call.in[0], index, c));
  }
}

void GatherRows::differentiate(Backward& b) const {
  b.d_in[0] = b.graph.emit(GatherRowsGrad(b.graph.type(b.in[0]).rows), {b.d_out[0], b.in[1]});
}

std::vector<ValueType> GatherRowsGrad::infer(std::span<const ValueType> in) const {
  require(in[1] == indices_on(in[0].rows), "one i32 index for each row");
  return {{table_rows, in[0].cols}};
}

void GatherRowsGrad::reference(const Call& call) const {
  const Tensor& dy = call.in[0];
  float* table = call.out[0].f32();
  std::fill_n(table, call.out[0].size(), 0.0F);
  for (int64_t r = 0; r < dy.rows; ++r) {
    const int32_t index = call.in[1].i32()[r];
    for (int64_t c = 0; index >= 0 && c < dy.cols; ++c) table[index * dy.cols + c] += element(dy, r, c);
  }
}

std::vector<ValueType> ScatterRows::infer(std::span<const ValueType> in) const {
  require(first_col >= 0 && first_col + in[0].cols <= in[1].cols, "columns that lie inside x");
  require(in[2] == indices_on(in[1].rows), "one i32 index for each row");
  return {in[0]};
}

void ScatterRows::reference(const Call& call) const {
  const Tensor& table = call.out[0];
  for (int64_t r = 0; r < call.in[1].rows; ++r) {
    const int32_t index = call.in[2].i32()[r];
    for (int64_t c = 0; index >= 0 && c < table.cols; ++c) {
      set_element(table, index, c, element(call.in[1], r, first_col + c));
    }
  }
}

std::vector<ValueType> Columns::infer(std::span<const ValueType> in) const {
  require(count > 0, "at least one column");
  return {{in[0].rows, count}};
}

void Columns::reference(const Call& call) const {
  const Tensor& x = call.in[0];
  for (int64_t r = 0; r < x.rows; ++r) {
    for (int64_t c = 0; c < count; ++c) {
      const bool inside = first + c >= 0 && first + c < x.cols;
      set_element(call.out[0], r, c, inside ? element(x, r, first + c) : 0);
    }
  }
}

void Columns::differentiate(Backward& b) const {
  b.d_in[0] = columns(b.graph, b.d_out[0], -first, b.graph.cols(b.in[0]));
}

Value gather_rows(Graph& g, Value table, Value indices) { return g.emit(GatherRows(), {table, indices}); }

Value scatter_rows(Graph& g, Value table, Value x, Value indices, int64_t first_col) {
  return g.emit(ScatterRows(first_col), {table, x, indices});
}

Value columns(Graph& g, Value x, int64_t first, int64_t count) { return g.emit(Columns(first, count), {x}); }

}  // namespace stapes
