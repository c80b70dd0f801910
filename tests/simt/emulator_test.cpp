// The emulator is worth only the mistakes that it catches, so these kernels make them on purpose.
#include <cublasLt.h>
#include <gmock/gmock.h>

#include "kernels/cuda/tiles.cuh"

namespace stapes::cuda {
namespace {

using testing::Each;
using testing::HasSubstr;
using testing::IsNan;

constexpr int kThreads = 128;
using Slots = Floats<kThreads>;

class Emulator : public testing::Test {
 protected:
  Emulator() {
    void* memory = nullptr;
    cudaMalloc(&memory, sizeof(Slots));
    device_ = static_cast<float*>(memory);
    for (int i = 0; i < kThreads; ++i) device_[i] = static_cast<float>(i);
  }
  ~Emulator() override {
    cudaFree(device_);
    simt::machine() = {};
  }

  // Gives the launch's error.
  template <class... Params>
  std::string run(void (*kernel)(float*, Params...), size_t shared_bytes, Params... args) {
    launch(nullptr, kernel, {{1}, kThreads, shared_bytes}, device_, args...);
    return cudaGetErrorString(cudaGetLastError());
  }
  std::vector<float> values() const { return {device_, device_ + kThreads}; }

  simt::DeviceAccess access_;
  float* device_;
};

__global__ void reverse_kernel(float* data, bool with_barrier) {
  auto& slots = shared_memory<Slots>();
  slots[thread_index()] = data[thread_index()];
  if (with_barrier) __syncthreads();
  data[thread_index()] = slots[kThreads - 1 - thread_index()];
}

TEST_F(Emulator, AMissingBarrierAfterAWriteGivesNans) {
  ASSERT_EQ(run(reverse_kernel, sizeof(Slots), true), "no error");
  for (int i = 0; i < kThreads; ++i) EXPECT_EQ(device_[i], kThreads - 1 - i);
  ASSERT_EQ(run(reverse_kernel, sizeof(Slots), false), "no error");
  EXPECT_THAT(values(), testing::Contains(IsNan()));
}

// One warp writes and the others read. In a fixed order of warps, one choice of writer would always get away with it.
__global__ void overwrite_kernel(float* data, int writer) {
  auto& value = shared_memory<float>();
  if (thread_index() == 0) value = 1;
  __syncthreads();
  data[thread_index()] = value;
  __syncwarp();
  if (warp_index() == writer) value = 2;
}

TEST_F(Emulator, AMissingBarrierBeforeAWriteShowsWhicheverWarpWrites) {
  for (int writer = 0; writer < kThreads / kWarpSize; ++writer) {
    std::ptrdiff_t wrong = 0;
    for (int attempt = 0; attempt < 8; ++attempt) {
      ASSERT_EQ(run(overwrite_kernel, sizeof(float), writer), "no error");
      wrong += std::ranges::count(values(), 2.0F);
    }
    EXPECT_GT(wrong, 0) << "writer " << writer;
  }
}

template <int kPending>
__global__ void copy_kernel(float* data) {
  auto& slots = shared_memory<Slots>();
  if (thread_index() % 4 == 0) ptx::copy_async(&slots[thread_index()], data + thread_index(), true);
  ptx::commit_copies();
  ptx::wait_copies<kPending>();
  __syncthreads();
  const float seen = slots[thread_index()];
  __syncthreads();
  ptx::wait_copies<0>();
  data[thread_index()] = seen + 1;
}

TEST_F(Emulator, ACopyLandsOnlyWhenItIsWaitedFor) {
  ASSERT_EQ(run(copy_kernel<0>, sizeof(Slots)), "no error");
  for (int i = 0; i < kThreads; ++i) EXPECT_EQ(device_[i], i + 1);
  ASSERT_EQ(run(copy_kernel<1>, sizeof(Slots)), "no error");
  EXPECT_THAT(values(), Each(IsNan()));
}

TEST_F(Emulator, DivergenceAtABarrierOrAShuffleIsAFault) {
  const auto partial_barrier = [](float*) {
    if (warp_index() == 0) __syncthreads();
  };
  const auto partial_shuffle = [](float* data) {
    if (lane_index() < 16) *data = __shfl_xor_sync(kAllLanes, *data, 1);
  };
  EXPECT_THAT(run(+partial_barrier, 0), HasSubstr("only part of a block"));
  EXPECT_THAT(run(+partial_shuffle, 0), HasSubstr("only part of a warp"));
  EXPECT_EQ(run(reverse_kernel, sizeof(Slots), true), "no error");
}

// Each block writes one value, and then reads its neighbour's.
__global__ void exchange_kernel(float* data, uint32_t* counter, uint32_t awaited) {
  if (thread_index() > 0) return;
  data[blockIdx.x] = -1;
  ptx::count_up(counter);
  ptx::wait_for_count(counter, awaited);
  data[gridDim.x + blockIdx.x] = data[(blockIdx.x + 1) % gridDim.x];
}

TEST_F(Emulator, BlocksCanWaitForEachOtherOnlyInACooperativeLaunchThatFits) {
  const auto exchange = [&](Geometry geometry, uint32_t awaited) {
    std::fill_n(device_, kThreads, 0);
    launch(nullptr, exchange_kernel, geometry, device_, reinterpret_cast<uint32_t*>(device_ + kThreads - 1), awaited);
    return std::string(cudaGetErrorString(cudaGetLastError()));
  };
  EXPECT_EQ(exchange({{4}, kThreads, 0, true}, 4), "no error");
  EXPECT_EQ(std::ranges::count(values(), -1.0F), 8);
  EXPECT_EQ(exchange({{4}, kThreads, 0, true}, 1), "no error");
  EXPECT_LT(std::ranges::count(values(), -1.0F), 8) << "a wait that is too short must show";
  EXPECT_THAT(exchange({{4}, kThreads}, 4), HasSubstr("no running block will reach"));
  EXPECT_THAT(exchange({{resident_blocks(exchange_kernel, kThreads, 0) + 1}, kThreads, 0, true}, 1),
              HasSubstr("more blocks than can be resident"));
}

TEST_F(Emulator, AFragmentMustBeAlignedAndInsideSharedMemory) {
  const auto load_at = [](float*, int offset) {
    uint32_t fragment[4];
    ptx::load_matrices(fragment, &shared_memory<char>() + offset);
  };
  EXPECT_EQ(run(+load_at, 32, 16), "no error");
  EXPECT_THAT(run(+load_at, 32, 8), HasSubstr("aligned to 16 bytes"));
  EXPECT_THAT(run(+load_at, 32, 32), HasSubstr("in shared memory"));
}

TEST_F(Emulator, EachCardHasItsOwnLimits) {
  const auto round_to_bf16 = [](float* data) { *data = widen(narrow<bf16>(*data)); };
  for (const auto& [card, limit] : {std::pair{75, 64 << 10}, std::pair{86, 99 << 10}}) {
    simt::machine().cards = {card};
    EXPECT_EQ(run(reverse_kernel, limit, true), "no error");
    EXPECT_THAT(run(reverse_kernel, limit + 1, true), HasSubstr("more shared memory"));
    EXPECT_EQ(run(+round_to_bf16, 0), card == 75 ? "bf16 instructions need sm_80" : "no error");
  }
}

TEST_F(Emulator, CublasHoldsItsCallerToThePromisedAlignment) {
  cublasLtMatmulDesc_t operation = nullptr;
  cublasLtMatrixLayout_t square = nullptr;
  cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  EXPECT_EQ(cublasLtMatrixLayoutCreate(&square, CUDA_R_32F, 4, 4, 3), CUBLAS_STATUS_INVALID_VALUE);
  cublasLtMatrixLayoutCreate(&square, CUDA_R_32F, 4, 4, 4);
  const cublasLtMatmulAlgo_t algorithm = {.alignments = {16, 16, 16, 16}};
  const float one = 1;
  const float zero = 0;
  const auto square_of = [&](const float* a) {
    return cublasLtMatmul(nullptr, operation, &one, a, square, a, square, &zero, device_ + 64, square, device_ + 64,
                          square, &algorithm, nullptr, 0, nullptr);
  };
  EXPECT_EQ(square_of(device_), CUBLAS_STATUS_SUCCESS);
  EXPECT_EQ(device_[65], 1 * 0 + 5 * 1 + 9 * 2 + 13 * 3);  // row 1 of column 0
  EXPECT_EQ(square_of(device_ + 1), CUBLAS_STATUS_INVALID_VALUE);
  cublasLtMatrixLayoutDestroy(square);
  cublasLtMatmulDescDestroy(operation);
}

#ifdef __SANITIZE_ADDRESS__
TEST(EmulatorDeathTest, TheSanitizerSeesOverrunsAndTheHostReadingDeviceMemory) {
  void* memory = nullptr;
  cudaMalloc(&memory, sizeof(Slots));
  auto* data = static_cast<float*>(memory);
  EXPECT_DEATH(launch(nullptr, reverse_kernel, {{1}, kThreads, sizeof(Slots)}, data + 1, true), "heap-buffer-overflow");
  EXPECT_DEATH(launch(nullptr, reverse_kernel, {{1}, kThreads, sizeof(Slots) - 4}, data, true), "heap-buffer-overflow");
  EXPECT_DEATH(std::cout << *data, "use-after-poison");
  cudaFree(memory);
}
#endif

}  // namespace
}  // namespace stapes::cuda
