#include "data/tokenizers/bpe_merges.h"

#include <algorithm>
#include <bit>
#include <string_view>

#include "runtime/error.h"

namespace stapes {

BpeMerges::BpeMerges(const TokenIds& ids, const BpeRules& rules)
    : rules_(std::bit_ceil(2 * rules.merges.size() + 1)),
      unknown_(ids.find(rules.unknown_token)),
      fuses_unknown_(rules.fuses_unknown) {
  for (int32_t rank = 0; rank < std::ssize(rules.merges); ++rank) {
    const auto id_of = [&](std::string_view token) {
      const std::optional<int32_t> id = ids.find(token);
      if (!id) fail("the tokenizer's merge {} needs '{}', which is not in its vocabulary", rank, token);
      return *id;
    };
    const auto& [left, right] = rules.merges[rank];
    const Rule rule{.left = id_of(left), .right = id_of(right), .rank = rank, .merged = id_of(left + right)};
    rules_[slot_of(rule.left, rule.right)] = rule;
  }
}

void BpeMerges::append_symbol(std::vector<int32_t>& ids, size_t start, std::optional<int32_t> id) const {
  if (id) {
    ids.push_back(*id);
  } else if (unknown_ && !(fuses_unknown_ && ids.size() > start && ids.back() == *unknown_)) {
    ids.push_back(*unknown_);
  }
}

size_t BpeMerges::slot_of(int32_t left, int32_t right) const {
  const uint64_t pair = (static_cast<uint64_t>(left) << 32) | static_cast<uint32_t>(right);
  for (size_t probe = (pair * 0x9E3779B97F4A7C15) >> 36;; ++probe) {
    const size_t slot = probe & (rules_.size() - 1);
    const Rule& rule = rules_[slot];
    if (rule.left == kNone || (rule.left == left && rule.right == right)) return slot;
  }
}

void BpeMerges::merge(std::vector<int32_t>& ids, size_t start) const {
  const std::span<int32_t> word = std::span(ids).subspan(start);
  if (word.size() < 2) return;
  if (word.size() > INT32_MAX) fail("a word of {} bytes is too long to tokenize", word.size());
  const auto size = static_cast<int32_t>(word.size());

  // The word is a linked list, and a min-heap holds rank << 32 | position for each pair that has a rule.
  struct Link {
    int32_t previous, next;
    int32_t rank, merged;  // Of the rule for this token and the next.
  };
  thread_local std::vector<Link> links;
  thread_local std::vector<uint64_t> candidates;
  const auto propose = [&](int32_t at) {
    Link& link = links[at];
    const Rule rule = link.next < size ? rules_[slot_of(word[at], word[link.next])] : Rule{};
    link.rank = rule.rank;
    link.merged = rule.merged;
    if (rule.rank == kNone) return;
    candidates.push_back((static_cast<uint64_t>(rule.rank) << 32) | static_cast<uint32_t>(at));
    std::ranges::push_heap(candidates, std::greater{});
  };

  links.resize(size);
  candidates.clear();
  for (int32_t at = 0; at < size; ++at) {
    links[at] = {.previous = at - 1, .next = at + 1};
    propose(at);
  }
  while (!candidates.empty()) {
    std::ranges::pop_heap(candidates, std::greater{});
    const auto rank = static_cast<int32_t>(candidates.back() >> 32);
    const auto at = static_cast<int32_t>(candidates.back());
    candidates.pop_back();
    Link& link = links[at];
    if (link.rank != rank) continue;  // An earlier merge took one of the pair.

    word[at] = link.merged;
    links[link.next].rank = kNone;
    link.next = links[link.next].next;
    if (link.next < size) links[link.next].previous = at;
    if (link.previous >= 0) propose(link.previous);
    propose(at);
  }

  size_t end = start;
  for (int32_t at = 0; at < size; at = links[at].next) ids[end++] = word[at];
  ids.resize(end);
}

}  // namespace stapes
