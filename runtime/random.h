// Seeded randomness that is the same with every compiler, which the standard's distributions and shuffle are not.
#pragma once

#include <cstdint>
#include <span>
#include <utility>

namespace stapes {

// The SplitMix64 generator.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t next() {
    uint64_t x = state_ += 0x9E3779B97F4A7C15U;
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9U;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBU;
    return x ^ (x >> 31);
  }
  // An independent generator for one epoch, step or clip.
  Random fork(uint64_t index) const { return Random(Random(Random(state_).next() ^ index).next()); }

  // In [0, 1).
  double uniform() { return static_cast<double>(next() >> 11) * 0x1p-53; }
  size_t below(size_t count) { return next() % count; }

  template <class T>
  void shuffle(std::span<T> items) {
    for (size_t i = items.size(); i > 1; --i) std::swap(items[i - 1], items[below(i)]);
  }

 private:
  uint64_t state_;
};

}  // namespace stapes
