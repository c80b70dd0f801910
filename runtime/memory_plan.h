// Places blocks of known lifetime in one arena, so that blocks alive at the same time never overlap.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace stapes {

inline constexpr size_t kArenaAlignment = 256;

struct Lifetime {
  size_t bytes = 0;
  int first = 0;  // the steps at which it is written and last read, inclusive
  int last = 0;
};

struct MemoryPlan {
  std::vector<size_t> offsets;
  size_t bytes = 0;
};

MemoryPlan plan_memory(std::span<const Lifetime> blocks);

}  // namespace stapes
