// The stand-in for the CUDA runtime: host memory with a card's bookkeeping, and a card's limits on a launch.
#include <cuda_runtime.h>

#include <cstdlib>
#include <cstring>
#include <map>
#include <utility>

#include "tests/simt/sanitizer.h"

struct CUstream_st {};

namespace stapes::simt {
namespace {

int selected_card = 0;
cudaError_t last_error = cudaSuccess;
std::string last_reason;
std::map<const void*, size_t> allocations;
size_t allocated_bytes = 0;
int open_accesses = 0;
std::map<KernelId, size_t> shared_bytes_allowed;

cudaError_t refuse(cudaError_t error, std::string_view reason) {
  last_error = error;
  last_reason = reason;
  return error;
}

bool is_card(int index) { return index >= 0 && index < std::ssize(machine().cards); }

// The least that any card of the generation allows a block.
int max_shared_bytes() { return (capability() < 80 ? 64 : 99) << 10; }

bool may_use(KernelId kernel, size_t shared_bytes) {
  const size_t allowed = shared_bytes_allowed.try_emplace(kernel, size_t{48} << 10).first->second;
  return shared_bytes <= std::min<size_t>(allowed, max_shared_bytes());
}

}  // namespace

Machine& machine() {
  static Machine current;
  return current;
}

int capability() { return machine().cards.at(selected_card); }

bool is_device_memory(const void* address, size_t bytes) {
  const auto after = allocations.upper_bound(address);
  if (after == allocations.begin()) return false;
  const auto& [start, size] = *std::prev(after);
  return reinterpret_cast<uintptr_t>(address) + bytes <= reinterpret_cast<uintptr_t>(start) + size;
}

DeviceAccess::DeviceAccess() {
  if (open_accesses++ > 0) return;
  for (const auto& [start, size] : allocations) unpoison({start, size});
}

DeviceAccess::~DeviceAccess() {
  if (--open_accesses > 0) return;
  for (const auto& [start, size] : allocations) poison({start, size});
}

cudaError_t allow_shared_bytes(KernelId kernel, int bytes) {
  if (bytes > max_shared_bytes()) return refuse(cudaErrorInvalidValue, "more shared memory than the card has");
  shared_bytes_allowed[kernel] = bytes;
  return cudaSuccess;
}

int blocks_per_multiprocessor(KernelId kernel, unsigned threads, size_t shared_bytes) {
  constexpr size_t kResidentThreads = 1024;  // on sm_75, which has the fewest
  if (!may_use(kernel, shared_bytes)) return 0;
  return static_cast<int>(std::min(kResidentThreads / threads, max_shared_bytes() / std::max<size_t>(shared_bytes, 1)));
}

cudaError_t launch_kernel(const cudaLaunchConfig_t& config, KernelId kernel, const std::function<void()>& thread) {
  const dim3 grid = config.gridDim;
  if (grid.x == 0 || grid.y == 0 || grid.z == 0 || grid.x > INT32_MAX || grid.y > UINT16_MAX || grid.z > UINT16_MAX) {
    return refuse(cudaErrorInvalidConfiguration, "the grid is empty or too large");
  }
  const Launch launch = {grid, config.blockDim.x, config.dynamicSmemBytes,
                         config.numAttrs > 0 && config.attrs->val.cooperative != 0};
  if (!may_use(kernel, launch.shared_bytes)) {
    return refuse(cudaErrorInvalidValue, "more shared memory than the kernel is allowed");
  }
  const int resident =
      machine().multiprocessors * blocks_per_multiprocessor(kernel, launch.threads, launch.shared_bytes);
  if (launch.cooperative && std::cmp_greater(grid.x * grid.y * grid.z, resident)) {
    return refuse(cudaErrorCooperativeLaunchTooLarge, "more blocks than can be resident at once");
  }
  const DeviceAccess access;
  const std::string problem = run_grid(launch, thread);
  return problem.empty() ? cudaSuccess : refuse(cudaErrorLaunchFailure, problem);
}

}  // namespace stapes::simt

using namespace stapes::simt;

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
const char* cudaGetErrorString(cudaError_t error) { return error == cudaSuccess ? "no error" : last_reason.c_str(); }

cudaError_t cudaDriverGetVersion(int* version) {
  *version = machine().driver_version;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  if (machine().driver_version < CUDART_VERSION) return refuse(cudaErrorInsufficientDriver, "insufficient driver");
  *count = static_cast<int>(machine().cards.size());
  return *count > 0 ? cudaSuccess : refuse(cudaErrorNoDevice, "no device");
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  if (!is_card(device)) return refuse(cudaErrorInvalidDevice, "invalid device");
  *properties = {"emulated card", machine().memory_bytes, machine().cards[device] / 10, machine().cards[device] % 10,
                 machine().multiprocessors};
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int /*device*/) {
  *value = attribute == cudaDevAttrMultiProcessorCount ? machine().multiprocessors : max_shared_bytes();
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = selected_card;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (!is_card(device)) return refuse(cudaErrorInvalidDevice, "invalid device");
  selected_card = device;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  *stream = new CUstream_st;
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t /*stream*/) { return cudaSuccess; }

cudaError_t cudaMalloc(void** memory, size_t bytes) {
  *memory = nullptr;
  if (bytes == 0) return cudaSuccess;
  if (bytes > machine().memory_bytes - allocated_bytes || posix_memalign(memory, 256, bytes) != 0) {
    return refuse(cudaErrorMemoryAllocation, "out of memory");
  }
  const DeviceAccess access;
  std::memset(*memory, 0xFF, bytes);  // NaNs
  allocations[*memory] = bytes;
  allocated_bytes += bytes;
  return cudaSuccess;
}

cudaError_t cudaFree(void* memory) {
  if (!memory) return cudaSuccess;
  const auto allocation = allocations.extract(memory);
  if (!allocation) return refuse(cudaErrorInvalidValue, "freeing what cudaMalloc did not give");
  allocated_bytes -= allocation.mapped();
  std::free(memory);
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *total = machine().memory_bytes;
  *free = *total - allocated_bytes;
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind direction,
                            cudaStream_t /*stream*/) {
  if (is_device_memory(to, bytes) != (direction != cudaMemcpyDeviceToHost) ||
      is_device_memory(from, bytes) != (direction != cudaMemcpyHostToDevice)) {
    return refuse(cudaErrorInvalidValue, "an address is on the wrong side, or its range leaves the allocation");
  }
  const DeviceAccess access;
  std::memcpy(to, from, bytes);
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t /*stream*/) {
  if (!is_device_memory(to, bytes)) return refuse(cudaErrorInvalidValue, "the range is not in device memory");
  const DeviceAccess access;
  std::memset(to, value, bytes);
  return cudaSuccess;
}
