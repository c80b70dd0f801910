#include "tasks/style/captions.h"

#include <fmt/format.h>

#include <algorithm>
#include <cassert>

#include "data/text.h"
#include "tasks/style/factors.h"

namespace stapes {
namespace {

// Few enough that a frozen language model learns them from a prefix in some hundreds of steps.
constexpr std::array<std::string_view, 6> kShapes = {
    "{person} talks {speed_adverb} with a {pitch} pitch and a {volume} volume.",
    "{their} pitch is {pitch}, {their} pace is {speed} and {their} volume is {volume}.",
    "{person} with a {pitched} voice talks {speed_adverb} and at a {volume} volume.",
    "{they} speaks {volume_adverb} and at a {speed} pace, and {their} pitch is {pitch}.",
    "{person} is talking {volume_adverb}, in a {pitched} voice and at a {speed} pace.",
    "the {speaker} has a {pitch} pitch, a {speed} pace and a {volume} volume.",
};

struct Slot {
  std::string_view name;
  std::string_view factor;
  std::string_view value;  // empty for any other, or none
  std::vector<std::string_view> wordings;
};

const Slot kSlots[] = {
    {"{person}", "gender", "female", {"a woman", "a female speaker"}},
    {"{person}", "gender", "male", {"a man", "a male speaker"}},
    {"{person}", "gender", "", {"a person", "someone"}},
    {"{speaker}", "gender", "female", {"woman", "female speaker"}},
    {"{speaker}", "gender", "male", {"man", "male speaker"}},
    {"{speaker}", "gender", "", {"person", "speaker"}},
    {"{they}", "gender", "female", {"she"}},
    {"{they}", "gender", "male", {"he"}},
    {"{they}", "gender", "", {"this person"}},
    {"{their}", "gender", "female", {"her"}},
    {"{their}", "gender", "male", {"his"}},
    {"{their}", "gender", "", {"the"}},
    {"{pitch}", "pitch", "low", {"low", "deep"}},
    {"{pitch}", "pitch", "normal", {"normal", "medium"}},
    {"{pitch}", "pitch", "high", {"high"}},
    {"{pitched}", "pitch", "low", {"low-pitched", "deep"}},
    {"{pitched}", "pitch", "normal", {"medium-pitched"}},
    {"{pitched}", "pitch", "high", {"high-pitched"}},
    {"{speed}", "speed", "slow", {"slow", "leisurely"}},
    {"{speed}", "speed", "normal", {"normal", "moderate"}},
    {"{speed}", "speed", "fast", {"fast", "quick"}},
    {"{speed_adverb}", "speed", "slow", {"slowly", "at a slow pace"}},
    {"{speed_adverb}", "speed", "normal", {"at a normal pace", "at a moderate pace"}},
    {"{speed_adverb}", "speed", "fast", {"quickly", "fast"}},
    {"{volume}", "volume", "low", {"low", "soft"}},
    {"{volume}", "volume", "normal", {"normal", "moderate"}},
    {"{volume}", "volume", "high", {"high", "loud"}},
    {"{volume_adverb}", "volume", "low", {"quietly", "softly"}},
    {"{volume_adverb}", "volume", "normal", {"at a normal volume", "at a moderate volume"}},
    {"{volume_adverb}", "volume", "high", {"loudly", "at a high volume"}},
};

std::string capitalized(std::string sentence) {
  sentence[0] = static_cast<char>(sentence[0] - 'a' + 'A');
  return sentence;
}

std::string fill(std::string_view shape, const Factors& factors, Random& random) {
  std::string sentence(shape);
  for (const Slot& slot : kSlots) {
    if (!slot.value.empty() && value_of(factors, slot.factor) != slot.value) continue;
    sentence = replace_all(sentence, slot.name, slot.wordings[random.below(slot.wordings.size())]);
  }
  assert(sentence.find('{') == std::string::npos);
  return capitalized(sentence);
}

// One form is grammatical for any name and any value, be it a noun, an adjective or a number.
std::string sentence_on_others(const Factors& factors) {
  std::vector<std::string> clauses;
  for (const auto& factor : factors) {
    const auto words_it = [&](const Slot& slot) { return slot.factor == factor.first && slot.value == factor.second; };
    if (std::ranges::any_of(kSlots, words_it)) continue;
    clauses.push_back(
        fmt::format("the {} is {}", replace_all(factor.first, "_", " "), replace_all(factor.second, "_", " ")));
  }
  if (clauses.empty()) return "";
  const std::string last = clauses.back();
  clauses.pop_back();
  return " " + capitalized(fmt::format("{}{}{}.", fmt::join(clauses, ", "), clauses.empty() ? "" : " and ", last));
}

}  // namespace

std::vector<std::string> write_captions(const Factors& factors, int count, Random random) {
  assert(count <= kMaxCaptions);
  std::array shapes = kShapes;
  random.shuffle(std::span<std::string_view>(shapes));
  const std::string others = sentence_on_others(factors);
  std::vector<std::string> captions;
  for (size_t turn = 0; std::ssize(captions) < count; ++turn) {
    std::string caption = fill(shapes[turn % shapes.size()], factors, random) + others;
    if (std::ranges::count(captions, caption) == 0) captions.push_back(std::move(caption));
  }
  return captions;
}

}  // namespace stapes
