// BERT's tokenizer: split at spaces and punctuation, then take each word's longest known pieces from the left.
#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "data/regex.h"
#include "data/text.h"
#include "data/tokenizers/kinds.h"
#include "data/tokenizers/token_ids.h"
#include "runtime/error.h"

namespace stapes {
namespace {

constexpr std::string_view kInsideWord = "##";
constexpr size_t kLongestWord = 100;  // In characters. A longer one is unknown.
// Every ASCII symbol counts as punctuation.
constexpr std::string_view kWordPattern = R"([\p{P}$+<=>^`|~]|[^\p{P}$+<=>^`|~\p{WSpace}]+)";

bool is_dropped(char32_t c) {
  if (c == '\t' || c == '\n' || c == '\r') return false;
  const auto category = utf8proc_category(static_cast<utf8proc_int32_t>(c));
  return c == 0xFFFD || category == UTF8PROC_CATEGORY_CC || category == UTF8PROC_CATEGORY_CF ||
         category == UTF8PROC_CATEGORY_CO;
}

// The reference's ranges, which leave out the first 256 ideographs of extension E.
bool is_chinese(char32_t c) {
  static constexpr std::array<std::pair<char32_t, char32_t>, 7> kRanges = {{{0x3400, 0x4DBF},
                                                                            {0x4E00, 0x9FFF},
                                                                            {0xF900, 0xFAFF},
                                                                            {0x20000, 0x2A6DF},
                                                                            {0x2A700, 0x2B81F},
                                                                            {0x2B920, 0x2CEAF},
                                                                            {0x2F800, 0x2FA1F}}};
  return std::ranges::any_of(kRanges, [c](const auto& range) { return c >= range.first && c <= range.second; });
}

int32_t unknown_id(const TokenIds& ids, const WordPieceRules& rules) {
  const std::optional<int32_t> id = ids.find(rules.unknown_token);
  if (!id) fail("the tokenizer's unknown token '{}' is not in its vocabulary", rules.unknown_token);
  return *id;
}

class WordPieceEncoder final : public WordEncoder {
 public:
  WordPieceEncoder(const Vocabulary& vocabulary, const WordPieceRules& rules)
      : rules_(rules), ids_(vocabulary), unknown_(unknown_id(ids_, rules)) {}

  std::string normalize(std::string_view text) const override {
    std::string clean;
    for (const char32_t c : code_points(text)) {
      if (is_dropped(c)) continue;
      const bool stands_alone = rules_.splits_chinese && is_chinese(c);
      if (stands_alone) clean += ' ';
      append_utf8(clean, is_unicode_space(c) ? ' ' : c);
      if (stands_alone) clean += ' ';
    }
    std::string folded;
    for (const char32_t c : code_points(rules_.strips_accents ? decomposed(clean) : clean)) {
      if (rules_.strips_accents && utf8proc_category(static_cast<utf8proc_int32_t>(c)) == UTF8PROC_CATEGORY_MN)
        continue;
      std::string character;
      append_utf8(character, c);
      folded += rules_.lower_case ? lower_case(character) : character;  // One by one: a final Σ becomes σ.
    }
    return folded;
  }

  void append(std::vector<int32_t>& ids, std::string_view text, bool /*is_first*/) const override {
    words_.for_each_match(text, [&](std::string_view word) {
      const size_t start = ids.size();
      if (append_pieces(ids, word)) return;
      ids.resize(start);
      ids.push_back(unknown_);
    });
  }

 private:
  bool append_pieces(std::vector<int32_t>& ids, std::string_view word) const {
    if (word.size() > kLongestWord && code_points(word).size() > kLongestWord) return false;
    for (std::string_view prefix; !word.empty(); prefix = kInsideWord) {
      // A piece that ends inside a character is in no vocabulary, so bytes can be tried one at a time.
      std::string piece = std::string(prefix).append(word);
      std::optional<int32_t> id = ids_.find(piece);
      while (!id && piece.size() > prefix.size() + 1) {
        piece.pop_back();
        id = ids_.find(piece);
      }
      if (!id) return false;
      ids.push_back(*id);
      word.remove_prefix(piece.size() - prefix.size());
    }
    return true;
  }

  const WordPieceRules& rules_;
  TokenIds ids_;
  int32_t unknown_;
  Regex words_{kWordPattern};
};

}  // namespace

std::unique_ptr<WordEncoder> make_encoder(const Vocabulary& vocabulary, const WordPieceRules& rules) {
  return std::make_unique<WordPieceEncoder>(vocabulary, rules);
}

std::string join_tokens(std::span<const std::string_view> tokens, const WordPieceRules& /*rules*/) {
  std::string text;
  for (size_t i = 0; i < tokens.size(); ++i) {
    if (i > 0 && tokens[i].starts_with(kInsideWord)) {
      text += tokens[i].substr(kInsideWord.size());
    } else {
      text += clean_up_spaces(std::string(i > 0 ? " " : "").append(tokens[i]));
    }
  }
  return text;
}

}  // namespace stapes
