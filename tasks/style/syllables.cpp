#include "tasks/style/syllables.h"

#include <algorithm>

#include "data/regex.h"
#include "data/text.h"

namespace stapes {
namespace {

int count_matches(const Regex& pattern, std::string_view text) {
  int count = 0;
  pattern.for_each_match(text, [&](std::string_view) { ++count; });
  return count;
}

int count_english(std::string_view word) {
  // "ia" in "giant" is two, and in "special" one. So is the end of "being".
  static const Regex kNucleus(
      R"((?<![cst])i(?=a)|(?<![cstg])i(?=o)|[aeiouy]+?(?=ings?$)|[aeiouy]+|(?<=[^aeiouy])n't$)");
  // "make", "makes", "liked" and "lately", but not "table", "faces" or "wanted".
  static const Regex kSilentE(
      R"((?<=[^aeiouy])(?<![^aeiouyl]l))"
      R"((?:e$|(?<![scgxz]|[cs]h)es$|(?<![td])ed$|e(?=(?:ly|ful|ments?|less|ness|thing|'s)$)))");
  return count_matches(kNucleus, word) - count_matches(kSilentE, word);
}

int count_other(std::string_view word, bool is_french) {
  // Accents are characters of their own here. The letters beyond ASCII are vowels that do not come apart so.
  static const Regex kNucleus(R"((?:[aeiouyæøœıɛɔəɨʉ]\p{M}*)+)");
  static const Regex kSilentE(R"((?<=[^aeiouy\p{M}]|[qg]u)es?$)");
  return count_matches(kNucleus, word) - (is_french ? count_matches(kSilentE, word) : 0);
}

}  // namespace

std::optional<int> count_syllables(std::string_view text, std::string_view lang) {
  static const Regex kUncountable(R"(\p{N}|(?![\p{Latin}\p{Lm}])\p{L})");
  static const Regex kAccented(R"(\p{M}|(?![a-z])\p{L})");
  static const Regex kWord(R"([\p{L}\p{M}]+(?:'[\p{L}\p{M}]+)*)");
  const std::string plain = replace_all(decomposed(lower_case(text)), "\u2019", "'");
  if (count_matches(kUncountable, plain) > 0) return std::nullopt;

  const std::string language = lower_case(lang.substr(0, lang.find_first_of("-_")));
  const bool is_english = language == "en" || language == "eng" || language == "english" ||
                          (language.empty() && count_matches(kAccented, plain) == 0);
  const bool is_french = language == "fr" || language == "fra" || language == "french";
  int syllables = 0;
  kWord.for_each_match(plain, [&](std::string_view word) {
    syllables += std::max(1, is_english ? count_english(word) : count_other(word, is_french));
  });
  return syllables > 0 ? std::optional(syllables) : std::nullopt;
}

}  // namespace stapes
