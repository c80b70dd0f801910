// The recurrence of an LSTM, and its gradient, which is a recurrence the other way.
//
// Tiling  The weights are packed once. A task takes one direction of some segments through all their steps, side by
//         side, so that each step is one product and no thread waits for another. A segment leaves when it ends.
// Bound   With one segment, the cache that holds the weights; with many, the multipliers.

#include "kernels/cpu/simd/functions.h"
#include "kernels/cpu/simd/multiplier.h"
#include "kernels/cpu/simd/parallel.h"
#include "kernels/cpu/simd/table.h"

namespace stapes::cpu::STAPES_SIMD {
namespace {

constexpr int64_t kGates = 4;
// More would push a step's rows out of the cache that holds the weights.
constexpr int64_t kMaxTaskSegments = 4 * kTileRows;

enum class Pass : uint8_t { forward, backward };

// One step of one direction of one segment.
struct TimeStep {
  int64_t at;            // the row times the directions, plus the direction
  int64_t onward;        // what `at` gains in this pass's next step; 0 in its last
  const float* product;  // of the weights and what the step before this one gave; zeros in the first
  float* carried;        // a state as wide as h, which starts as zeros
};

class Recurrence {
 public:
  Recurrence(const Context& context, const LstmOperands& operands, Pass pass)
      : context_(context),
        operands_(operands),
        pass_(pass),
        depth_(pass == Pass::forward ? operands.w.cols : kGates * operands.w.cols),
        cols_(pass == Pass::forward ? kGates * operands.w.cols : operands.w.cols) {}

  // advance(step) does what follows a step's product, and gives the left operand of the next.
  template <class Advance>
  void run(const Advance& advance) const {
    const int64_t directions = operands_.directions;
    const int64_t weight_words = Panels::words_for(steps_, cols_);
    const Workspace workspace(context_, directions * weight_words, layout_.size());
    const auto weights = [&](int64_t direction) {
      return Panels::in(workspace.shared() + direction * weight_words, steps_, cols_);
    };
    context_.pool.for_each(directions * panels_, [&](int64_t task, int) {
      pack_panel(task / panels_, task % panels_ * kPanelCols, weights(task / panels_));
    });
    context_.pool.for_each(directions * groups_, [&](int64_t task, int thread) {
      run_group(task % directions, task / directions, weights(task % directions), workspace.of_thread(thread), advance);
    });
  }

 private:
  void pack_panel(int64_t direction, int64_t col, const Panels& to) const {
    const int64_t rows = kGates * operands_.w.cols;
    const Block w = Block::of(operands_.w).row_range(direction * rows, rows);
    if (pass_ == Pass::forward) {
      multiplier_.pack_transposed(w.row_range(col, kPanelCols), to.column(col));
    } else {
      multiplier_.pack(w.col_range(col, kPanelCols), to.column(col));
    }
  }

  // Taking the panels back and forth begins each step with those that are still in the cache.
  void multiply(const WordRows& left, const Panels& weights, int64_t time, float* products) const {
    for (int64_t i = 0; i < panels_; ++i) {
      const int64_t col = (time % 2 == 0 ? i : panels_ - 1 - i) * kPanelCols;
      const Panels panel = Panels::in(weights.column(col), steps_, std::min(cols_ - col, int64_t{kPanelCols}));
      multiplier_.multiply(left, panel, {products + col, product_stride_});
    }
  }

  // A group takes every groups_-th segment, which evens out a batch that is sorted by length.
  template <class Advance>
  void run_group(int64_t direction, int64_t group, const Panels& weights, float* memory, const Advance& advance) const {
    const Segments& segments = operands_.segments;
    const bool ascends = (direction == 0) == (pass_ == Pass::forward);
    const int64_t stride = ascends ? operands_.directions : -operands_.directions;
    float* words = memory + words_at_;
    float* products = memory + products_at_;
    fill_run(0, layout_.size(), memory);

    for (int64_t time = 0;; ++time) {
      int64_t active = 0;
      int64_t continuing = 0;
      for (int64_t member = 0, segment = group; segment < segments.count; ++member, segment += groups_) {
        const int64_t left = length_of(segments, segment) - time;
        if (left <= 0) continue;
        const int64_t row = segments.offsets[segment] + (ascends ? time : left - 1);
        const float* next =
            advance(TimeStep{row * operands_.directions + direction, left > 1 ? stride : 0,
                             products + active++ * product_stride_, memory + carried_at_ + member * carried_stride_});
        if (left > 1) multiplier_.pack_run(next, depth_, words + continuing++ * word_stride_);
      }
      if (continuing == 0) return;
      multiply({words, continuing, word_stride_}, weights, time, products);
    }
  }

  const Context& context_;
  const LstmOperands& operands_;
  Pass pass_;
  int64_t depth_;  // of a step's product
  int64_t cols_;
  const Multiplier& multiplier_ = Multiplier::of(context_);
  int64_t steps_ = multiplier_.steps(depth_);
  int64_t panels_ = ceil_div(cols_, kPanelCols);
  // As few as keep the threads busy, since each reads all of a direction's weights in every step.
  int64_t groups_ = std::clamp<int64_t>(ceil_div(context_.pool.threads(), operands_.directions),
                                        ceil_div(operands_.segments.count, kMaxTaskSegments), operands_.segments.count);
  int64_t members_ = ceil_div(operands_.segments.count, groups_);
  int64_t word_stride_ = padded_stride(steps_);
  int64_t product_stride_ = padded_stride(cols_);
  int64_t carried_stride_ = padded_stride(operands_.w.cols);
  Layout layout_;
  int64_t words_at_ = layout_.add(members_ * word_stride_);
  int64_t products_at_ = layout_.add(members_ * product_stride_);
  int64_t carried_at_ = layout_.add(members_ * carried_stride_);
};

void lstm(const Context& context, const float* x, const LstmOperands& operands, float* h) {
  const int64_t width = operands.w.cols;
  Recurrence(context, operands, Pass::forward).run([=, gates = operands.gates, cells = operands.cells](TimeStep step) {
    const int64_t ahead = step.onward * width;
    for_each_vector(width, [=](int64_t i, auto lanes) {
      const auto gate = [=](int64_t index, auto function) {
        const int64_t at = (step.at * kGates + index) * width + i;
        prefetch_to_l2(x + at + kGates * ahead);
        prefetch_to_l2(gates + at + kGates * ahead);
        const Vector value = function.value(lanes.load(x + at) + lanes.load(step.product + index * width + i));
        lanes.store(value, gates + at);
        return value;
      };
      const ActivationFunction<Activation::sigmoid> logistic;
      const Vector added = gate(0, logistic) * gate(2, ActivationFunction<Activation::tanh>());
      const Vector c = hn::MulAdd(gate(1, logistic), lanes.load(step.carried + i), added);
      const int64_t at = step.at * width + i;
      prefetch_to_l2(cells + at + ahead);
      prefetch_to_l2(h + at + ahead);
      lanes.store(c, step.carried + i);
      lanes.store(c, cells + at);
      lanes.store(gate(3, logistic) * tanh(c), h + at);
    });
    return h + step.at * width;
  });
}

// The gradient of c is what this pass carries. Its next step is the forward pass's step before.
void lstm_grad(const Context& context, const float* dh, const LstmOperands& operands, float* dx) {
  const int64_t width = operands.w.cols;
  Recurrence(context, operands, Pass::backward).run([=, gates = operands.gates, cells = operands.cells](TimeStep step) {
    const int64_t ahead = step.onward * width;
    for_each_vector(width, [=](int64_t i, auto lanes) {
      const auto gate_at = [=](int64_t index) { return (step.at * kGates + index) * width + i; };
      const auto gate = [=](int64_t index) {
        prefetch_to_l2(gates + gate_at(index) + kGates * ahead);
        prefetch_to_l2(dx + gate_at(index) + kGates * ahead);
        return lanes.load(gates + gate_at(index));
      };
      const Vector input = gate(0);
      const Vector forget = gate(1);
      const Vector candidate = gate(2);
      const Vector output = gate(3);
      const int64_t at = step.at * width + i;
      prefetch_to_l2(dh + at + ahead);
      prefetch_to_l2(cells + at + 2 * ahead);
      const Vector c_before = ahead != 0 ? lanes.load(cells + at + ahead) : zeros();
      const Vector squashed = tanh(lanes.load(cells + at));

      const Vector one = splat(1);
      const Vector d_squashed = (lanes.load(dh + at) + lanes.load(step.product + i)) * output;
      const Vector dc = hn::MulAdd(d_squashed, hn::NegMulAdd(squashed, squashed, one), lanes.load(step.carried + i));
      lanes.store(dc * input * candidate * (one - input), dx + gate_at(0));
      lanes.store(dc * forget * c_before * (one - forget), dx + gate_at(1));
      lanes.store(dc * input * hn::NegMulAdd(candidate, candidate, one), dx + gate_at(2));
      lanes.store(d_squashed * squashed * (one - output), dx + gate_at(3));
      lanes.store(dc * forget, step.carried + i);
    });
    return dx + step.at * kGates * width;
  });
}

}  // namespace

void add_lstm(Kernels& table) {
  table.lstm = lstm;
  table.lstm_grad = lstm_grad;
}

}  // namespace stapes::cpu::STAPES_SIMD
