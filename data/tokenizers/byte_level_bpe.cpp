// The tokenizer of GPT-2, RoBERTa, SmolLM2 and Llama 3: split into words by patterns, then merge each word's bytes.
#include <array>

#include "data/regex.h"
#include "data/text.h"
#include "data/tokenizers/bpe_merges.h"
#include "data/tokenizers/kinds.h"

namespace stapes {
namespace {

constexpr std::string_view kGpt2Pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

// PCRE2's \s also takes U+180E, and the reference's does not.
Regex compile(std::string_view pattern) {
  return Regex(replace_all(replace_all(pattern, R"(\s)", R"(\p{WSpace})"), R"(\S)", R"(\P{WSpace})"));
}

// Vocabularies spell each byte as a visible character: itself in Latin-1, or else the next one from U+0100.
// This gives the byte for each such character, and -1 for the others.
constexpr auto kByteOfCharacter = [] {
  std::array<int16_t, 256 + 68> bytes{};
  bytes.fill(-1);
  size_t next_stand_in = 256;
  for (int16_t byte = 0; byte < 256; ++byte) {
    const bool visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    bytes[visible ? byte : next_stand_in++] = byte;
  }
  return bytes;
}();

// Nothing if the token is not spelled in that alphabet, as an added token need not be.
std::optional<std::string> unspell(std::string_view token) {
  std::string bytes;
  for (const char32_t c : code_points(token)) {
    if (c >= kByteOfCharacter.size() || kByteOfCharacter[c] < 0) return std::nullopt;
    bytes += static_cast<char>(kByteOfCharacter[c]);
  }
  return bytes;
}

class ByteLevelEncoder final : public WordEncoder {
 public:
  ByteLevelEncoder(const Vocabulary& vocabulary, const ByteLevelRules& rules)
      : rules_(rules), ids_(vocabulary), merges_(ids_, rules.bpe) {
    for (const std::string& pattern : rules.split_patterns) splits_.push_back(compile(pattern));
    if (rules.splits_as_gpt2) words_ = compile(kGpt2Pattern);
    for (char32_t c = 0; c < kByteOfCharacter.size(); ++c) {
      if (kByteOfCharacter[c] < 0) continue;
      append_utf8(spelling_of_byte_[kByteOfCharacter[c]], c);
      id_of_byte_[kByteOfCharacter[c]] = ids_.find(spelling_of_byte_[kByteOfCharacter[c]]);
    }
  }

  void append(std::vector<int32_t>& ids, std::string_view text, bool /*is_first*/) const override {
    append_split(ids, text, splits_);
  }

 private:
  // Each pattern cuts the text into its matches and what lies between them.
  void append_split(std::vector<int32_t>& ids, std::string_view text, std::span<const Regex> splits) const {
    if (text.empty()) return;
    if (splits.empty()) {
      const bool needs_space = rules_.add_prefix_space && !text.starts_with(' ');
      append_words(ids, needs_space ? std::string_view(" " + std::string(text)) : text);
      return;
    }
    auto done = text.begin();
    splits.front().for_each_match(text, [&](std::string_view match) {
      append_split(ids, {done, match.begin()}, splits.subspan(1));
      append_split(ids, match, splits.subspan(1));
      done = match.end();
    });
    append_split(ids, {done, text.end()}, splits.subspan(1));
  }

  void append_words(std::vector<int32_t>& ids, std::string_view text) const {
    if (words_) {
      words_->for_each_match(text, [&](std::string_view word) { append_word(ids, word); });
    } else {
      append_word(ids, text);
    }
  }

  void append_word(std::vector<int32_t>& ids, std::string_view word) const {
    if (rules_.prefers_whole_words) {
      std::string spelled;
      for (const unsigned char byte : word) spelled += spelling_of_byte_[byte];
      if (const std::optional<int32_t> id = ids_.find(spelled)) {
        ids.push_back(*id);
        return;
      }
    }
    const size_t start = ids.size();
    for (const unsigned char byte : word) merges_.append_symbol(ids, start, id_of_byte_[byte]);
    merges_.merge(ids, start);
  }

  const ByteLevelRules& rules_;
  TokenIds ids_;
  BpeMerges merges_;
  std::vector<Regex> splits_;
  std::optional<Regex> words_;
  std::array<std::string, 256> spelling_of_byte_;
  std::array<std::optional<int32_t>, 256> id_of_byte_;
};

}  // namespace

std::unique_ptr<WordEncoder> make_encoder(const Vocabulary& vocabulary, const ByteLevelRules& rules) {
  return std::make_unique<ByteLevelEncoder>(vocabulary, rules);
}

std::string join_tokens(std::span<const std::string_view> tokens, const ByteLevelRules& /*rules*/) {
  std::string bytes;
  for (const std::string_view token : tokens) bytes += unspell(token).value_or(std::string(token));
  return repair_utf8(bytes);
}

}  // namespace stapes
