// Finds a token's id by its text.
#pragma once

#include <bit>
#include <optional>
#include <string_view>
#include <vector>

#include "data/tokenizers/files.h"

namespace stapes {

// It knows the learned tokens alone, and refers to the vocabulary. Unlike a map of nodes, it is built in one
// allocation.
class TokenIds {
 public:
  explicit TokenIds(const Vocabulary& vocabulary)
      : tokens_(vocabulary.tokens), slots_(std::bit_ceil(2 * vocabulary.learned + 1), kEmpty) {
    for (size_t id = 0; id < vocabulary.learned; ++id) {
      if (!tokens_[id].empty()) slots_[slot_of(tokens_[id])] = static_cast<int32_t>(id);
    }
  }

  std::optional<int32_t> find(std::string_view token) const {
    const int32_t id = slots_[slot_of(token)];
    return id == kEmpty ? std::nullopt : std::optional(id);
  }

 private:
  static constexpr int32_t kEmpty = -1;

  size_t slot_of(std::string_view token) const {
    for (size_t probe = std::hash<std::string_view>()(token);; ++probe) {
      const size_t slot = probe & (slots_.size() - 1);
      if (slots_[slot] == kEmpty || tokens_[slots_[slot]] == token) return slot;
    }
  }

  std::span<const std::string> tokens_;
  std::vector<int32_t> slots_;  // Open addressing, at most half full.
};

}  // namespace stapes
