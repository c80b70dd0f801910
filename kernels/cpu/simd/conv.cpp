// Convolutions and pooling over time. A window is one run of memory, so a convolution is a product whose rows overlap.

#include "kernels/cpu/simd/int8_product.h"
#include "kernels/cpu/simd/panel_product.h"
#include "kernels/cpu/simd/parallel.h"
#include "kernels/cpu/simd/shared_kernels.h"
#include "kernels/cpu/simd/table.h"

namespace stapes::cpu::STAPES_SIMD {
namespace {

// One group's channels for a range of rows, packed with no gap between rows and with zeros around each segment.
// A window is then one run of words.
class PaddedChannels {
 public:
  PaddedChannels(const Segments& segments, int64_t first_row, int64_t rows, int64_t window_size, int64_t row_words)
      : segments_(segments), first_row_(first_row), end_row_(first_row + rows), size_(window_size), words_(row_words) {}

  // Calls body(segment, first row, rows, offset of the first window's words) for each segment's share of the range.
  template <class Body>
  void for_each_run(const Body& body) const {
    int64_t offset = 0;
    for (int64_t row = first_row_; row < end_row_;) {
      const int64_t segment = segment_of(segments_, row);
      const int64_t rows = std::min<int64_t>(segments_.offsets[segment + 1], end_row_) - row;
      body(segment, row, rows, offset);
      offset += (rows + size_ - 1) * words_;
      row += rows;
    }
  }

  void pack(const Multiplier& multiplier, const Block& channels, float* memory) const {
    for_each_run([&](int64_t segment, int64_t first, int64_t rows, int64_t offset) {
      for (int64_t i = 0; i < rows + size_ - 1; ++i) {
        const int64_t row = first + i - size_ / 2;
        float* to = memory + offset + i * words_;
        if (row >= segments_.offsets[segment] && row < segments_.offsets[segment + 1]) {
          multiplier.pack_run(channels.row<float>(row), channels.cols, to);
        } else {
          fill_run(0, words_, to);
        }
      }
    });
  }

 private:
  Segments segments_;
  int64_t first_row_;
  int64_t end_row_;
  int64_t size_;
  int64_t words_;
};

void grouped_conv(const Context& context, const Packed& x, const Matrix& w, int32_t groups, const Epilogue& epilogue,
                  float* y) {
  constexpr int64_t kMaxTaskRows = 768;
  const int64_t width = x.cols / groups;
  const int64_t size = w.cols / width;
  // Each window must start at a whole word.
  const Multiplier& fastest = Multiplier::of(context);
  const Multiplier& multiplier = width % fastest.step_depth() == 0 ? fastest : Multiplier::exact();
  const int64_t row_words = multiplier.steps(width);
  const int64_t depth_size = part_depth(multiplier, w.cols);
  const int64_t row_tasks = std::max(ceil_div(x.rows, kMaxTaskRows), ceil_div(context.pool.threads(), groups));
  const int64_t task_rows = ceil_div(x.rows, row_tasks);

  Layout layout;
  const int64_t panel_at = layout.add(Panels::words_for(multiplier.steps(depth_size), kPanelCols));
  const int64_t most_segments = std::min<int64_t>(x.segments.count, task_rows);
  const int64_t channels_at = layout.add((task_rows + most_segments * (size - 1)) * row_words);
  const Workspace workspace(context, 0, layout.size());

  context.pool.for_each(groups * ceil_div(x.rows, task_rows), [&](int64_t task, int thread) {
    const int64_t first_col = task % groups * width;
    const int64_t first_row = task / groups * task_rows;
    float* memory = workspace.of_thread(thread);
    const PaddedChannels channels(x.segments, first_row, std::min(task_rows, x.rows - first_row), size, row_words);
    channels.pack(multiplier, Block::of(x).col_range(first_col, width), memory + channels_at);

    const Block filters = Block::of(w).row_range(first_col, width);
    for (int64_t col = 0; col < width; col += kPanelCols) {
      for (int64_t depth = 0; depth < w.cols; depth += depth_size) {
        const Block filter_rows = filters.row_range(col, kPanelCols);
        const Panels panel = multiplier.pack_transposed(filter_rows.col_range(depth, depth_size), memory + panel_at);
        const bool is_last = depth + depth_size >= w.cols;
        BlockFetcher ahead =
            is_last ? BlockFetcher() : BlockFetcher(filter_rows.col_range(depth + depth_size, depth_size));
        const Destination to = Destination{y, x.cols, epilogue}.for_part(depth == 0, is_last);
        const float* windows = memory + channels_at + multiplier.steps(depth);
        channels.for_each_run([&](int64_t, int64_t row, int64_t rows, int64_t offset) {
          multiply_and_store(multiplier, {windows + offset, rows, row_words}, panel, to.at(row, first_col + col),
                             ahead);
        });
      }
    }
  });
}

void mean_pool(const Context& context, const Packed& x, int32_t size, const Packed& y) {
  for_each_row(context, y.rows, size * x.cols, [&](int64_t row) {
    const int64_t segment = segment_of(y.segments, row);
    const int64_t first = x.segments.offsets[segment] + (row - y.segments.offsets[segment]) * size;
    const int64_t count = std::min<int64_t>(size, x.segments.offsets[segment + 1] - first);
    float* mean = y.f32() + row * y.cols;
    fill_run(0, y.cols, mean);
    for (int64_t i = first; i < first + count; ++i) add_run(mean, x.f32() + i * x.cols, x.cols, mean);
    scale_run(mean, 1.0F / count, y.cols, mean);
  });
}

void unfold(const Context& context, const Packed& x, int32_t dilation, const Packed& y) {
  for_each_row(context, y.rows, y.cols, [&](int64_t row) {
    const float* window = x.f32() + window_start(x.segments, y.segments, row, 1) * x.cols;
    for (int64_t col = 0; col < y.cols; col += x.cols) {
      copy_run(window + col * dilation, x.cols, y.f32() + row * y.cols + col);
    }
  });
}

}  // namespace

void conv(const Context& context, const Packed& x, const Matrix& w, Window window, const Epilogue& epilogue,
          const Packed& y) {
  const LeftOperand windows = {.data = x.f32(),
                               .rows = y.rows,
                               .depth = w.cols,
                               .stride = window.stride * x.cols,
                               .windows = y.segments,
                               .input_offsets = x.segments.offsets,
                               .channels = x.cols};
  const Destination to = {y.f32(), y.cols, epilogue};
  if (try_int8_product(context, windows, w, to)) return;
  panel_product(context, windows, {.block = Block::of(w), .transposed = true}, to);
}

void add_conv(Kernels& table) {
  table.conv = conv;
  table.grouped_conv = grouped_conv;
  table.mean_pool = mean_pool;
  table.unfold = unfold;
}

}  // namespace stapes::cpu::STAPES_SIMD
