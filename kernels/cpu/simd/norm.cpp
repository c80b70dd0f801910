// Layer norm and RMS norm, their gradients, and the moments down a segment's columns. Variances are taken about the
// mean, in a second pass over data that is still in the cache, so a large offset does not cancel them.

#include "kernels/cpu/simd/functions.h"
#include "kernels/cpu/simd/parallel.h"
#include "kernels/cpu/simd/shared_kernels.h"
#include "kernels/cpu/simd/table.h"

namespace stapes::cpu::STAPES_SIMD {
namespace {

// A row with its deviation taken out, and its mean too if it is centered.
class NormalizedRow {
 public:
  NormalizedRow(const Matrix& x, int64_t row, const Norm& norm) : values_(x.f32() + row * x.cols) {
    if (norm.centered)
      mean_ = sum_over(x.cols, [this](int64_t i, auto lanes) { return lanes.load(values_ + i); }) / x.cols;
    const float squares = sum_over(x.cols, [this](int64_t i, auto lanes) {
      const Vector centered = lanes.load(values_ + i) - splat(mean_);
      return centered * centered;
    });
    // The last term makes an overflow a NaN; otherwise it would give a row of plausible zeros.
    inverse_deviation_ = 1 / sqrtf(squares / x.cols + norm.epsilon) + 0 * squares;
  }

  float inverse_deviation() const { return inverse_deviation_; }

  template <class Lanes>
  HWY_INLINE Vector load(int64_t i, Lanes lanes) const {
    return (lanes.load(values_ + i) - splat(mean_)) * splat(inverse_deviation_);
  }

 private:
  const float* values_;
  float mean_ = 0;
  float inverse_deviation_;
};

void layer_norm(const Context& context, const Matrix& x, const Norm& norm, float* y) {
  for_each_row(context, x.rows, x.cols, [&](int64_t row) { normalize_row(x, row, norm, y); });
}

// With g = dy weight and n the normalized row:  dx = (g - mean(g) - n mean(g n)) / deviation.
// A row that is not centered has no mean(g) term.
void layer_norm_input_grad(const Context& context, const float* dy, const Matrix& x, const Norm& norm,
                           const float* residual, float* dx) {
  for_each_row(context, x.rows, x.cols, [&](int64_t row) {
    const int64_t first = row * x.cols;
    const NormalizedRow n(x, row, norm);
    const auto g = [=](int64_t i, auto lanes) { return lanes.load(dy + first + i) * lanes.load(norm.weight + i); };
    const Vector mean_g = splat(norm.centered ? sum_over(x.cols, g) / x.cols : 0);
    const Vector mean_gn =
        splat(sum_over(x.cols, [=](int64_t i, auto lanes) { return g(i, lanes) * n.load(i, lanes); }) / x.cols);
    for_each_vector(x.cols, [=](int64_t i, auto lanes) {
      const Vector v = hn::NegMulAdd(n.load(i, lanes), mean_gn, g(i, lanes) - mean_g) * splat(n.inverse_deviation());
      lanes.store(residual != nullptr ? v + lanes.load(residual + first + i) : v, dx + first + i);
    });
  });
}

void layer_norm_weight_grad(const Context& context, const float* dy, const Matrix& x, float epsilon, float* d_weight) {
  sum_over_rows(context, x.rows, x.cols, d_weight, [&](int64_t row, float* partial) {
    const NormalizedRow normalized(x, row, {.epsilon = epsilon});
    for_each_vector(x.cols, [=, from = dy + row * x.cols](int64_t i, auto lanes) {
      lanes.store(hn::MulAdd(lanes.load(from + i), normalized.load(i, lanes), lanes.load(partial + i)), partial + i);
    });
  });
}

// The mean of each column over some rows, and the sum of squares about it.
struct ColumnMoments {
  float* means;
  float* squares;

  void measure(const float* x, int64_t rows, int64_t cols) const {
    fill_run(0, cols, means);
    fill_run(0, cols, squares);
    for (int64_t row = 0; row < rows; ++row) add_run(means, x + row * cols, cols, means);
    scale_run(means, 1.0F / rows, cols, means);
    for (int64_t row = 0; row < rows; ++row) {
      for_each_vector(cols, [*this, from = x + row * cols, ahead = rows * cols](int64_t i, auto lanes) {
        prefetch_to_l2(from + ahead + i);
        const Vector centered = lanes.load(from + i) - lanes.load(means + i);
        lanes.store(hn::MulAdd(centered, centered, lanes.load(squares + i)), squares + i);
      });
    }
  }

  // Takes in the moments of more rows, by the update of Chan, Golub and LeVeque.
  void merge(int64_t rows, const ColumnMoments& more, int64_t more_rows, int64_t cols) const {
    const float share = static_cast<float>(more_rows) / static_cast<float>(rows + more_rows);
    for_each_vector(cols, [&](int64_t i, auto lanes) {
      const Vector gap = lanes.load(more.means + i) - lanes.load(means + i);
      lanes.store(hn::MulAdd(gap, splat(share), lanes.load(means + i)), means + i);
      const Vector within = lanes.load(squares + i) + lanes.load(more.squares + i);
      lanes.store(hn::MulAdd(gap * gap, splat(share * rows), within), squares + i);
    });
  }
};

// The moments of a segment that has rows. They are in the scratch.
ColumnMoments measure_segment(const Context& context, const Packed& x, int64_t segment) {
  constexpr int64_t kPieceRows = 64;
  const int64_t rows = length_of(x.segments, segment);
  const int64_t cols = x.cols;
  const int64_t stride = padded_stride(cols);
  const float* from = x.f32() + x.segments.offsets[segment] * cols;
  float* memory = context.scratch.reserve(2 * stride * ceil_div(x.segments.longest, kPieceRows));
  const auto moments_from = [&](int64_t row) {
    float* means = memory + row / kPieceRows * 2 * stride;
    return ColumnMoments{means, means + stride};
  };

  for_each_row(context, ceil_div(rows, kPieceRows), kPieceRows * cols, [&](int64_t piece) {
    const int64_t row = piece * kPieceRows;
    moments_from(row).measure(from + row * cols, std::min(rows - row, int64_t{kPieceRows}), cols);
  });
  // Merging in pairs keeps the rounding error from growing with the length of the clip.
  for (int64_t span = kPieceRows; span < rows; span *= 2) {
    for (int64_t row = 0; row + span < rows; row += 2 * span) {
      moments_from(row).merge(span, moments_from(row + span), std::min(span, rows - row - span), cols);
    }
  }
  return moments_from(0);
}

void segment_moments(const Context& context, const Packed& x, float* y) {
  for (int64_t segment = 0; segment < x.segments.count; ++segment, y += 2 * x.cols) {
    const int64_t rows = length_of(x.segments, segment);
    if (rows == 0) {
      fill_run(NAN, 2 * x.cols, y);
      continue;
    }
    const ColumnMoments moments = measure_segment(context, x, segment);
    copy_run(moments.means, x.cols, y);
    for_each_vector(x.cols, [&](int64_t i, auto lanes) {
      lanes.store(hn::Sqrt(lanes.load(moments.squares + i) / splat(rows - 1)), y + x.cols + i);
    });
  }
}

void segment_norm(const Context& context, const Packed& x, const Norm& norm, float* y) {
  const int64_t cols = x.cols;
  for (int64_t segment = 0; segment < x.segments.count; ++segment) {
    const int64_t rows = length_of(x.segments, segment);
    if (rows == 0) continue;
    const float* from = x.f32() + x.segments.offsets[segment] * cols;
    float* to = y + x.segments.offsets[segment] * cols;

    const ColumnMoments moments = measure_segment(context, x, segment);
    const float* means = moments.means;
    float* gains = moments.squares;
    for_each_vector(cols, [&](int64_t i, auto lanes) {
      const Vector variance = lanes.load(gains + i) / splat(rows);
      lanes.store(lanes.load(norm.weight + i) / hn::Sqrt(variance + splat(norm.epsilon)), gains + i);
    });
    for_each_row(context, rows, cols, [&](int64_t row) {
      with_activation(norm.activation, [&](auto function) {
        for_each_vector(cols, [=, first = row * cols](int64_t i, auto lanes) {
          const Vector centered = lanes.load(from + first + i) - lanes.load(means + i);
          const Vector v = hn::MulAdd(centered, lanes.load(gains + i), lanes.load(norm.bias + i));
          lanes.store(function.value(v), to + first + i);
        });
      });
    });
  }
}

}  // namespace

void normalize_row(const Matrix& x, int64_t row, const Norm& norm, float* y) {
  const NormalizedRow normalized(x, row, norm);
  with_activation(norm.activation, [&](auto function) {
    for_each_vector(x.cols, [=, to = y + row * x.cols](int64_t i, auto lanes) {
      const Vector bias = norm.bias != nullptr ? lanes.load(norm.bias + i) : zeros();
      const Vector v = hn::MulAdd(normalized.load(i, lanes), lanes.load(norm.weight + i), bias);
      lanes.store(function.value(v), to + i);
    });
  });
}

void add_norm(Kernels& table) {
  table.layer_norm = layer_norm;
  table.layer_norm_input_grad = layer_norm_input_grad;
  table.layer_norm_weight_grad = layer_norm_weight_grad;
  table.segment_norm = segment_norm;
  table.segment_moments = segment_moments;
}

}  // namespace stapes::cpu::STAPES_SIMD
