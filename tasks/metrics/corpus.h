// What every metric takes: normalized texts, and a way to turn their words into numbers.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace stapes {

struct Segment {
  std::string hypothesis;
  std::vector<std::string> references;  // At least one, for a metric that reads them.
};

using Corpus = std::span<const Segment>;

// Numbers words from 0 in order of appearance, so that a sentence is a string of symbols, as its characters are.
class WordNumbers {
 public:
  std::u32string operator()(std::span<const std::string_view> words) {
    std::u32string symbols;
    symbols.reserve(words.size());
    for (const std::string_view word : words) {
      symbols += numbers_.try_emplace(std::string(word), static_cast<char32_t>(numbers_.size())).first->second;
    }
    return symbols;
  }

 private:
  std::unordered_map<std::string, char32_t> numbers_;
};

}  // namespace stapes
