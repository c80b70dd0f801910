// Levenshtein distance by Myers' bit-vector method (1999): 64 cells of the table in a dozen instructions.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

namespace stapes {

// An object, so that its tables serve many pairs. They grow with the largest symbol.
class EditDistance {
 public:
  int64_t operator()(std::u32string_view a, std::u32string_view b);

 private:
  // One word's steps depend on each other, so several words side by side keep the processor busy.
  static constexpr size_t kMaxWords = 4;

  template <size_t kWords>
  void advance(std::u32string_view rows, std::u32string_view columns);

  // How a cell differs from the one on its left: by +1, by -1 or not at all.
  struct Step {
    uint8_t up, down;
  };

  std::vector<std::array<uint64_t, kMaxWords>> rows_of_symbol_;  // All zero between calls to advance.
  std::vector<Step> steps_;                                      // Along the last row done.
};

}  // namespace stapes
