// Tiles in shared memory, and the tensor-core fragments that a warp reads from them.
#pragma once

#include "kernels/cuda/vectors.cuh"

namespace stapes::cuda {

// The elements of T in one 16-byte copy.
template <class T>
constexpr int kPerCopy = 16 / sizeof(T);

// A row is an odd number of 16-byte pieces long, so the same piece of eight rows falls in eight different banks.
template <class T, int kRows, int kCols>
struct alignas(16) Tile {
  static_assert(kCols / kPerCopy<T> % 2 == 0);
  T at[kRows][kCols + kPerCopy<T>];
};

// A warp's f32 sums for 16 rows and kCols columns, in the layout of mma.sync. at[j][i] is in row sum_row(i) and column
// sum_col(j, i), so four neighbouring lanes hold a whole row.
template <int kCols>
struct Sums {
  static constexpr int kBlocks = kCols / 8;
  float at[kBlocks][4];
};

constexpr int kWarpRows = 16;
constexpr int kLanesPerRow = 4;

__device__ inline int sum_row(int i) { return lane_index() / kLanesPerRow + i / 2 * 8; }
__device__ inline int sum_col(int j, int i) { return j * 8 + lane_index() % kLanesPerRow * 2 + i % 2; }

// A lane's part of a 16 x 16 matrix of Half.
template <class Half>
struct Fragment {
  uint32_t pairs[4];
};

// The left operand: 16 rows from `row`, and 16 steps of the sum from column k.
template <class Half, int kRows, int kCols>
__device__ Fragment<Half> left_fragment(const Tile<Half, kRows, kCols>& tile, int row, int k) {
  Fragment<Half> fragment;
  ptx::load_matrices(fragment.pairs, &tile.at[row + lane_index() % 16][k + lane_index() / 16 * 8]);
  return fragment;
}

// The right operand of a b^T, from a tile that holds b as [n, k].
template <class Half, int kRows, int kCols>
__device__ Fragment<Half> right_fragment_nk(const Tile<Half, kRows, kCols>& tile, int n, int k) {
  const int lane = lane_index();
  Fragment<Half> fragment;
  ptx::load_matrices(fragment.pairs, &tile.at[n + lane % 8 + lane / 16 * 8][k + lane / 8 % 2 * 8]);
  return fragment;
}

// The right operand of a b, from a tile that holds b as [k, n].
template <class Half, int kRows, int kCols>
__device__ Fragment<Half> right_fragment_kn(const Tile<Half, kRows, kCols>& tile, int k, int n) {
  Fragment<Half> fragment;
  ptx::load_matrices_transposed(fragment.pairs, &tile.at[k + lane_index() % 16][n + lane_index() / 16 * 8]);
  return fragment;
}

template <class Half>
__device__ void mma(float (&sums)[4], const Fragment<Half>& a, uint32_t b0, uint32_t b1) {
  if constexpr (std::is_same_v<Half, f16>) {
    ptx::mma_f16(sums, a.pairs, b0, b1);
  } else {
    ptx::mma_bf16(sums, a.pairs, b0, b1);
  }
}

// Adds a b to the 16 columns of sums from n.
template <class Half, int kCols>
__device__ void mma(Sums<kCols>& sums, int n, const Fragment<Half>& a, const Fragment<Half>& b) {
  mma(sums.at[n / 8], a, b.pairs[0], b.pairs[1]);
  mma(sums.at[n / 8 + 1], a, b.pairs[2], b.pairs[3]);
}

}  // namespace stapes::cuda
