// A convolution as a product whose left operand, the matrix of windows, is never stored.
#pragma once

#include "kernels/cuda/epilogue.cuh"

namespace stapes::cuda {

// The part of the output that one block computes: kRows frames of one segment, and kCols channels of one group.
// Blocks that share their windows run side by side, so that all but one find them in L2.
template <int kRows, int kCols>
class ConvTile {
 public:
  static Grid grid(const Convolution& conv) {
    return {ceil_div(conv.outputs_per_group(), kCols) * ceil_div(conv.y_segments.longest, kRows), conv.groups,
            conv.y_segments.count};
  }

  __device__ explicit ConvTile(const Convolution& conv)
      : conv_(conv), input_(rows_of(conv.x_segments, blockIdx.z)), output_(rows_of(conv.y_segments, blockIdx.z)) {
    const int outputs = conv.outputs_per_group();
    const int group = static_cast<int>(blockIdx.y);
    const int col_tiles = (outputs + kCols - 1) / kCols;
    width_ = conv.inputs_per_group();
    first_channel_ = group * width_;
    first_frame_ = static_cast<int>(blockIdx.x) / col_tiles * kRows;
    first_col_ = group * outputs + static_cast<int>(blockIdx.x) % col_tiles * kCols;
    end_col_ = (group + 1) * outputs;
  }

  __device__ bool is_empty() const { return first_frame_ >= output_.count; }
  // The length of each sum.
  __device__ int depth() const { return static_cast<int>(conv_.w.cols); }

  // Element k of the window of the tile's given row, or null where it is zero.
  template <class T>
  __device__ const T* window(int row, int k) const {
    const int time = (first_frame_ + row) * conv_.stride + k / width_ - conv_.padding;
    if (k >= depth() || time < 0 || time >= input_.count) return nullptr;
    return address_of<T>(conv_.x, input_.first + time, first_channel_ + k % width_);
  }

  // Element k of the weights of the tile's given column, or null where it is zero.
  template <class T>
  __device__ const T* weight(int col, int k) const {
    return k < depth() && first_col_ + col < end_col_ ? address_of<T>(conv_.w, first_col_ + col, k) : nullptr;
  }

  __device__ void write(int row, int col, const Floats<4>& sums) const {
    if (first_frame_ + row >= output_.count || first_col_ + col >= end_col_) return;
    finish(conv_.epilogue, sums, conv_.y, output_.first + first_frame_ + row, first_col_ + col, end_col_);
  }

 private:
  const Convolution& conv_;
  RowRange input_;
  RowRange output_;
  int width_;
  int first_channel_;
  int first_frame_;
  int first_col_;
  int end_col_;
};

}  // namespace stapes::cuda
