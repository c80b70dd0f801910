// Convolutions over time, within each segment. Rows are time and columns are channels, so a window is one run of
// memory. They appear only in frozen encoders, and have no gradient.
#pragma once

#include "runtime/op.h"

namespace stapes {

// Unpadded: y[t, o] = sum_{j, c} x[t * stride + j, c] w[o, j * channels + c], then the fused steps.
// x [rows, channels], w [n, size * channels] of any weight type -> y [windows, n]. A waveform has one channel.
struct Conv final : ProductOp<Conv> {
  STAPES_OP("conv");
  Conv(int32_t window_size, int32_t window_stride, Fused steps)
      : ProductOp(steps), size(window_size), stride(window_stride) {}

  int32_t size;
  int32_t stride;
};

// wav2vec2's positional convolution: grouped, and zero-padded to keep each segment's length. With width = cols /
// groups, y[t, o] = sum_{j, c} x[t + j - size / 2, (o / width) * width + c] w[o, j * width + c], then the fused steps.
// x [rows, cols], w [cols, size * width] in f32, f16 or bf16 -> y [rows, cols].
struct GroupedConv final : ProductOp<GroupedConv> {
  STAPES_OP("grouped_conv");
  GroupedConv(int32_t window_size, int32_t group_count, Fused steps)
      : ProductOp(steps), size(window_size), groups(group_count) {}

  int32_t size;
  int32_t groups;
};

// The rows that each window of a dilated convolution reads, side by side: y[t, j * channels + c] = x[t + j * dilation,
// c]. x [rows, channels] -> y [windows((size - 1) * dilation + 1, 1), size * channels].
struct Unfold final : Op {
  STAPES_OP("unfold");
  Unfold(int32_t window_size, int32_t spacing) : size(window_size), dilation(spacing) {}

  int32_t size;
  int32_t dilation;
};

// The mean of each `size` rows of a segment; the last mean may cover fewer. x [rows, cols] -> y [groups, cols].
struct MeanPool final : Op {
  STAPES_OP("mean_pool");
  explicit MeanPool(int32_t group_size) : size(group_size) {}

  int32_t size;
};

Value conv(Graph& g, Value x, Value weight, Value bias, int32_t size, int32_t stride);
// As conv with a stride of 1, but the rows of a window are `dilation` apart.
Value dilated_conv(Graph& g, Value x, Value weight, Value bias, int32_t size, int32_t dilation);
Value grouped_conv(Graph& g, Value x, Value weight, Value bias, int32_t size, int32_t groups);
Value mean_pool(Graph& g, Value x, int32_t size);

}  // namespace stapes
