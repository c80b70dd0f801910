#include "tasks/text/candidates.h"

#include <algorithm>

#include "data/regex.h"
#include "data/text.h"

namespace stapes {
namespace {

std::vector<std::string> matches_of(const Regex& pattern, std::string_view text) {
  std::vector<std::string> matches;
  pattern.for_each_match(composed(lower_case(text)), [&](std::string_view match) { matches.emplace_back(match); });
  return matches;
}

// Talk about the task, layout, and broken bytes. None counts if the original has it too.
bool is_chatter(std::string_view candidate, std::string_view original) {
  static const Regex signs(
      R"(^(?:sure|certainly|of course|okay|ok|yes|sorry|here)\b|\b(?:rephras|rewrit|rewrote|paraphras))"
      R"(|\b(?:sentence|other words|as an ai|i|you|your)\b|[\n:*#<>\[\]"“”\x{FFFD}])");
  const std::vector<std::string> allowed = matches_of(signs, original);
  return std::ranges::any_of(matches_of(signs, candidate),
                             [&](const std::string& sign) { return std::ranges::count(allowed, sign) == 0; });
}

std::vector<std::string> words_of(std::string_view text) {
  static const Regex word(R"([\p{L}\p{N}\p{M}]+)");
  return matches_of(word, text);
}

}  // namespace

std::string_view bare_answer(std::string_view answer) {
  answer = trim(answer);
  for (const auto& [open, close] : {std::pair<std::string_view, std::string_view>("\"", "\""), {"“", "”"}}) {
    if (answer.size() < open.size() + close.size() || !answer.starts_with(open)) continue;
    if (answer.find(close, open.size()) == answer.size() - close.size()) {
      return trim(answer.substr(open.size(), answer.size() - open.size() - close.size()));
    }
  }
  return answer;
}

Verdict check_candidate(std::string_view candidate, std::string_view original, const FactorValues* known) {
  const std::vector<std::string> words = words_of(candidate);
  if (words.empty() || is_chatter(candidate, original)) return Verdict::chatter;
  if (words == words_of(original)) return Verdict::copy;
  if (known && read_factors(candidate, *known) != read_factors(original, *known)) return Verdict::other_factors;
  return Verdict::passed;
}

}  // namespace stapes
