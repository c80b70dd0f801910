// Which cards this machine has, and why one cannot be used. Nothing here creates a context on a card.
#include <algorithm>

#include "runtime/cuda/cuda_backend.h"
#include "runtime/cuda/module.h"
#include "runtime/error.h"

namespace stapes::cuda {
namespace {

std::string why_no_cards(cudaError_t status) {
  if (status == cudaSuccess || status == cudaErrorNoDevice) return "the NVIDIA driver sees no card";
  int driver = 0;
  cudaDriverGetVersion(&driver);
  if (status == cudaErrorInsufficientDriver && driver > 0) {
    return fmt::format("the NVIDIA driver supports CUDA {}.{}, but this build needs CUDA {}; update the driver",
                       driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000);
  }
  return fmt::format("the NVIDIA driver did not start: {}", cudaGetErrorString(status));
}

// The newest compiled architecture that the card can run, or 0. It, not the card, decides which instructions exist.
int architecture_for(const cudaDeviceProp& card) {
  int best = 0;
  for (const int compiled : compiled_architectures()) {
    if (compiled <= card.major * 10 + card.minor) best = std::max(best, compiled);
  }
  return best;
}

std::string describe(const cudaDeviceProp& card) {
  return fmt::format("{}, {:.0f} GiB, compute capability {}.{}", static_cast<const char*>(card.name),
                     static_cast<double>(card.totalGlobalMem) / (1 << 30), card.major, card.minor);
}

DeviceInfo inspect(int index) {
  constexpr int kOldestSupported = 75;
  const std::string name = fmt::format("cuda:{}", index);
  cudaDeviceProp card{};
  if (const cudaError_t status = cudaGetDeviceProperties(&card, index); status != cudaSuccess) {
    return {name, false, fmt::format("the driver cannot read this card: {}", cudaGetErrorString(status))};
  }
  const int capability = card.major * 10 + card.minor;
  if (capability < kOldestSupported) return {name, false, describe(card) + ": too old; stapes needs 7.5 or later"};
  if (architecture_for(card) == 0) {
    return {name, false,
            fmt::format("{}: older than this build's kernels; build again with -DSTAPES_CUDA_ARCHITECTURES={}",
                        describe(card), capability)};
  }
  return {name, true, describe(card)};
}

}  // namespace

std::vector<DeviceInfo> list_cards() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  std::vector<DeviceInfo> cards;
  for (int index = 0; status == cudaSuccess && index < count; ++index) cards.push_back(inspect(index));
  if (cards.empty()) cards.push_back({"cuda", false, why_no_cards(status)});
  cudaGetLastError();  // or the first op on a good card would be blamed for a bad one
  return cards;
}

Card find_card(int index) {
  cudaDeviceProp card{};
  if (const cudaError_t status = cudaGetDeviceProperties(&card, index); status != cudaSuccess) {
    fail("cuda:{}: {}", index, cudaGetErrorString(status));
  }
  return {index, architecture_for(card), card.multiProcessorCount, describe(card)};
}

std::unique_ptr<Backend> open_card(int index) { return std::make_unique<CudaBackend>(find_card(index)); }

}  // namespace stapes::cuda
