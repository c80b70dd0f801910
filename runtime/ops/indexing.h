// Ops that move rows and columns.
#pragma once

#include "runtime/op.h"

namespace stapes {

// y[r] = table[indices[r]], or zeros where the index is negative. table is of any weight type; indices i32 [rows, 1].
struct GatherRows final : Op {
  STAPES_OP("gather_rows");
  void differentiate(Backward& backward) const override;
};

// d_table[t] = the sum of dy[r] where indices[r] = t. Inputs: dy, indices.
struct GatherRowsGrad final : Op {
  STAPES_OP("gather_rows_grad");
  explicit GatherRowsGrad(Axis rows) : table_rows(std::move(rows)) {}

  Axis table_rows;
};

// In place: table[indices[r]] = x[r, first_col : first_col + table.cols]. Indices are distinct; negative ones are
// skipped. Inputs: table in f32 or f16, x, indices. It fills caches, and has no gradient.
struct ScatterRows final : Op {
  STAPES_OP("scatter_rows");
  explicit ScatterRows(int64_t first) : first_col(first) {}
  size_t updated_inputs() const override { return 1; }

  int64_t first_col;
};

// y[r, c] = x[r, first + c], or 0 outside x. A range inside x is a slice; a wider one pads, which is a slice's
// gradient.
struct Columns final : Op {
  STAPES_OP("columns");
  Columns(int64_t first_col, int64_t col_count) : first(first_col), count(col_count) {}
  void differentiate(Backward& backward) const override;

  int64_t first;
  int64_t count;
};

Value gather_rows(Graph& g, Value table, Value indices);
Value scatter_rows(Graph& g, Value table, Value x, Value indices, int64_t first_col = 0);
Value columns(Graph& g, Value x, int64_t first, int64_t count);

}  // namespace stapes
