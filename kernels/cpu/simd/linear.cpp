// The linear layer and its gradients.

#include "kernels/cpu/simd/dot_product.h"
#include "kernels/cpu/simd/int8_product.h"
#include "kernels/cpu/simd/panel_product.h"
#include "kernels/cpu/simd/parallel.h"
#include "kernels/cpu/simd/table.h"

namespace stapes::cpu::STAPES_SIMD {
namespace {

LeftOperand rows_of(const Matrix& x) { return {.data = x.f32(), .rows = x.rows, .depth = x.cols, .stride = x.cols}; }

// The two products sum in different orders, so the row count must not choose between them. The precision does: bf16
// marks encoders and training, which have many rows.
void linear(const Context& context, const Matrix& x, const Matrix& w, const Epilogue& epilogue, float* y) {
  const Destination to = {y, w.rows, epilogue};
  if (try_int8_product(context, rows_of(x), w, to)) return;
  if (context.precision == Precision::bf16) {
    panel_product(context, rows_of(x), {.block = Block::of(w), .transposed = true}, to);
  } else {
    dot_product(context, x, w, to);
  }
}

void linear_input_grad(const Context& context, const Matrix& dy, const Matrix& w, const Epilogue& epilogue, float* dx) {
  panel_product(context, rows_of(dy), {Block::of(w)}, {dx, w.cols, epilogue});
}

void linear_weight_grad(const Context& context, const Matrix& dy, const Matrix& x, float* dw) {
  panel_product(context, {.data = dy.f32(), .rows = dy.cols, .depth = dy.rows, .stride = dy.cols, .transposed = true},
                {Block::of(x)}, {dw, x.cols});
}

void column_sum(const Context& context, const Matrix& x, float* sums) {
  sum_over_rows(context, x.rows, x.cols, sums,
                [&](int64_t row, float* partial) { add_run(partial, x.f32() + row * x.cols, x.cols, partial); });
}

}  // namespace

void add_linear(Kernels& table) {
  table.linear = linear;
  table.linear_input_grad = linear_input_grad;
  table.linear_weight_grad = linear_weight_grad;
  table.column_sum = column_sum;
}

}  // namespace stapes::cpu::STAPES_SIMD
