// The merge rules of byte-pair encoding, on token ids.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace stapes {

class BpeMerges {
 public:
  // A merge of tokens that are not in `tokens`, or into one that is not, is an Error.
  BpeMerges(std::span<const std::string> tokens, std::span<const std::pair<std::string, std::string>> merges);

  // Merges the word ids[start:] in place: the earliest rule first, and the leftmost pair on a tie. O(n log n).
  void merge(std::vector<int32_t>& ids, size_t start) const;

 private:
  static constexpr int32_t kNone = -1;

  struct Rule {
    int32_t left = kNone;
    int32_t right = kNone;
    int32_t rank = kNone;
    int32_t merged = kNone;
  };

  // The slot of that pair's rule, or the empty slot where it would be.
  size_t slot_of(int32_t left, int32_t right) const;

  std::vector<Rule> rules_;  // Open addressing, at most half full.
};

}  // namespace stapes
