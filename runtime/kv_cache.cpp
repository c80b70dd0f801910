#include "runtime/kv_cache.h"

#include <algorithm>
#include <cassert>

namespace stapes {

KvCache::KvCache(Backend& backend, int layers, int64_t width, DType dtype)
    : backend_(backend), width_(width), dtype_(dtype), layers_(layers) {}

void KvCache::reserve(int64_t count) {
  if (used() + count <= capacity_) return;
  const int64_t grown = std::max(used() + count, capacity_ + capacity_ / 2);
  const size_t slot_bytes = width_ * size_of(dtype_);
  for (Buffer& layer : layers_) {
    Buffer larger = backend_.allocate(grown * slot_bytes);
    if (used() > 0) backend_.copy(larger.get(), layer.get(), capacity_ * slot_bytes);
    backend_.synchronize();
    layer = std::move(larger);
  }
  free_.reserve(grown);
  // Each new slot is above every old one, so the heap stays a heap.
  while (capacity_ < grown) free_.push_back(static_cast<int32_t>(capacity_++));
}

void KvCache::take(int64_t count, std::vector<int32_t>& slots) {
  assert(count <= static_cast<int64_t>(free_.size()));
  for (int64_t i = 0; i < count; ++i) {
    std::ranges::pop_heap(free_, std::greater());
    slots.push_back(free_.back());
    free_.pop_back();
  }
}

void KvCache::release(std::span<const int32_t> slots) {
  for (const int32_t slot : slots) {
    free_.push_back(slot);
    std::ranges::push_heap(free_, std::greater());
  }
}

}  // namespace stapes
