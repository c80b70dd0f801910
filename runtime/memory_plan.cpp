#include "runtime/memory_plan.h"

#include <algorithm>
#include <numeric>

namespace stapes {

// Largest first, each at the lowest offset that is free for its whole life.
MemoryPlan plan_memory(std::span<const Lifetime> blocks) {
  std::vector<size_t> order(blocks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return blocks[i].bytes; });

  MemoryPlan plan{.offsets = std::vector<size_t>(blocks.size())};
  const auto offset_of = [&](size_t i) { return plan.offsets[i]; };
  const auto padded = [&](size_t i) { return (blocks[i].bytes + kArenaAlignment - 1) & ~(kArenaAlignment - 1); };

  std::vector<size_t> placed;  // by offset
  for (const size_t block : order) {
    if (blocks[block].bytes == 0) break;
    size_t offset = 0;
    for (const size_t other : placed) {
      if (blocks[other].last < blocks[block].first || blocks[block].last < blocks[other].first) continue;
      if (offset + padded(block) <= offset_of(other)) break;
      offset = std::max(offset, offset_of(other) + padded(other));
    }
    plan.offsets[block] = offset;
    plan.bytes = std::max(plan.bytes, offset + padded(block));
    placed.insert(std::ranges::upper_bound(placed, offset, {}, offset_of), block);
  }
  return plan;
}

}  // namespace stapes
