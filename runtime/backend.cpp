#include "runtime/backend.h"

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include "runtime/error.h"

namespace stapes {

void Backend::launch(const Op& op, const Call& call) {
  if (call.out.front().size() == 0) return;
  for (const Kernel& kernel : variants(op.name())) {
    if (kernel.accepts(op, call)) return kernel.run(op, call);
  }
  std::string shapes;
  for (const Tensor& in : call.in) shapes += fmt::format(" {}[{}, {}]", name_of(in.dtype), in.rows, in.cols);
  fail("{} has no kernel for {} on{}", description(), op.name(), shapes);
}

std::span<const Kernel> Backend::variants(std::string_view op) const {
  const auto found = kernels_.find(op);
  return found == kernels_.end() ? std::span<const Kernel>() : found->second;
}

Buffer HostBackend::allocate(size_t bytes) {
  // Huge pages spare a large arena most of its page faults and TLB misses.
  constexpr size_t kHugePage = size_t{2} << 20;
  const size_t alignment = bytes >= kHugePage ? kHugePage : 256;
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment, bytes) != 0) {
    fail("out of memory: {:.1f} MB more are needed; lower --batch or use shorter clips", bytes / 1e6);
  }
  if (alignment == kHugePage) madvise(memory, bytes, MADV_HUGEPAGE);
  return {memory, std::free};
}

Buffer HostBackend::share(const void* host, size_t /*bytes*/) { return {Buffer(), const_cast<void*>(host)}; }

void HostBackend::copy(void* to, const void* from, size_t bytes) {
  if (bytes > 0) std::memcpy(to, from, bytes);
}

void HostBackend::zero(void* to, size_t bytes) {
  if (bytes > 0) std::memset(to, 0, bytes);
}

}  // namespace stapes
