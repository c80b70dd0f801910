// The merge rules of byte-pair encoding, on token ids.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "data/tokenizers/files.h"
#include "data/tokenizers/token_ids.h"

namespace stapes {

class BpeMerges {
 public:
  // A merge of tokens that are not in `ids`, or into one that is not, is an Error.
  BpeMerges(const TokenIds& ids, const BpeRules& rules);

  // Appends one of a word's first symbols: its id, or else the unknown token, or else nothing.
  void append_symbol(std::vector<int32_t>& ids, size_t start, std::optional<int32_t> id) const;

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
  std::optional<int32_t> unknown_;
  bool fuses_unknown_;
};

}  // namespace stapes
