// Launching a kernel, and how a thread finds its place.
#pragma once

#include "kernels/cuda/kernels.h"
#include "kernels/cuda/ptx.cuh"

namespace stapes::cuda {

constexpr int kWarpSize = 32;
constexpr int kMaxThreads = 1024;
constexpr unsigned kAllLanes = 0xFFFFFFFFU;

struct Grid {
  int64_t x = 1;
  int64_t y = 1;
  int64_t z = 1;
};

struct Geometry {
  Grid blocks;
  int threads = 0;
  size_t shared_bytes = 0;
  bool cooperative = false;  // the blocks may wait for each other, so there are at most resident_blocks of them
};

template <class... Params>
void allow_shared_bytes(void (*kernel)(Params...), size_t bytes) {
  constexpr size_t kSharedBytesWithoutAsking = size_t{48} << 10;
  if (bytes <= kSharedBytesWithoutAsking) return;
  cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, static_cast<int>(bytes));
}

template <class... Params, class... Args>
void launch(Stream stream, void (*kernel)(Params...), const Geometry& geometry, const Args&... args) {
  const auto [x, y, z] = geometry.blocks;
  if (x * y * z == 0) return;
  allow_shared_bytes(kernel, geometry.shared_bytes);
  cudaLaunchAttribute cooperative{};
  cooperative.id = cudaLaunchAttributeCooperative;
  cooperative.val.cooperative = 1;
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(x, y, z);
  config.blockDim = dim3(geometry.threads);
  config.dynamicSmemBytes = geometry.shared_bytes;
  config.stream = stream;
  config.attrs = &cooperative;
  config.numAttrs = geometry.cooperative ? 1 : 0;
  cudaLaunchKernelEx(&config, kernel, args...);
}

inline int card_attribute(cudaDeviceAttr attribute) {
  int card = 0;
  int value = 0;
  cudaGetDevice(&card);
  cudaDeviceGetAttribute(&value, attribute, card);
  return value;
}

// How many blocks of a kernel the current card can hold at once.
template <class... Params>
int resident_blocks(void (*kernel)(Params...), int threads, size_t shared_bytes) {
  if (shared_bytes > static_cast<size_t>(card_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin))) return 0;
  allow_shared_bytes(kernel, shared_bytes);
  int per_multiprocessor = 0;
  cudaOccupancyMaxActiveBlocksPerMultiprocessor(&per_multiprocessor, kernel, threads, shared_bytes);
  return per_multiprocessor * card_attribute(cudaDevAttrMultiProcessorCount);
}

// A kernel lays its shared memory out as one struct, and is launched with that struct's size.
template <class Layout>
__device__ Layout& shared_memory() {
  return *static_cast<Layout*>(ptx::shared_memory());
}

__device__ inline int thread_index() { return static_cast<int>(threadIdx.x); }
__device__ inline int thread_count() { return static_cast<int>(blockDim.x); }
__device__ inline int lane_index() { return static_cast<int>(threadIdx.x % kWarpSize); }
__device__ inline int warp_index() { return static_cast<int>(threadIdx.x / kWarpSize); }
__device__ inline int warp_count() { return static_cast<int>(blockDim.x / kWarpSize); }

struct RowRange {
  int64_t first;
  int count;
};

__device__ inline RowRange rows_of(const Segments& segments, unsigned segment) {
  return {segments.offsets[segment], segments.offsets[segment + 1] - segments.offsets[segment]};
}

__device__ inline int segment_of(const Segments& segments, int64_t row) {
  int low = 0;
  for (int high = segments.count; high - low > 1;) {
    const int middle = (low + high) / 2;
    if (segments.offsets[middle] <= row) {
      low = middle;
    } else {
      high = middle;
    }
  }
  return low;
}

template <class Body>
__global__ void for_each_kernel(int64_t count, Body body) {
  const int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (index < count) body(index);
}

// Runs body(index) in a thread of its own for each index below count.
template <class Body>
void for_each(Stream stream, int64_t count, const Body& body) {
  constexpr int kThreads = 256;
  launch(stream, for_each_kernel<Body>, {{ceil_div(count, kThreads)}, kThreads}, count, body);
}

template <int kWidth, class Body>
struct AtRowAndColumn {
  int64_t pieces_per_row;
  Body body;

  __device__ void operator()(int64_t index) const { body(index / pieces_per_row, index % pieces_per_row * kWidth); }
};

// Runs body(row, col) for every kWidth-th column of each row of `shape`.
template <int kWidth, class Body>
void for_each_piece(Stream stream, const Matrix& shape, const Body& body) {
  const int64_t pieces = ceil_div(shape.cols, kWidth);
  for_each(stream, shape.rows * pieces, AtRowAndColumn<kWidth, Body>{pieces, body});
}

}  // namespace stapes::cuda
