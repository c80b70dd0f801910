// M. F. Porter, "An algorithm for suffix stripping", 1980. The steps have the paper's numbers.
#include "tasks/metrics/porter_stemmer.h"

#include <algorithm>
#include <span>

#include "data/text.h"

namespace stapes {
namespace {

using Letters = std::u32string_view;

struct Rule {
  Letters suffix;
  Letters replacement;
};

// NLTK's whole words.
constexpr Rule kIrregular[] = {
    {U"sky", U"sky"},       {U"skies", U"sky"},       {U"dying", U"die"},       {U"lying", U"lie"},
    {U"tying", U"tie"},     {U"news", U"news"},       {U"inning", U"inning"},   {U"innings", U"inning"},
    {U"outing", U"outing"}, {U"outings", U"outing"},  {U"canning", U"canning"}, {U"cannings", U"canning"},
    {U"howe", U"howe"},     {U"proceed", U"proceed"}, {U"exceed", U"exceed"},   {U"succeed", U"succeed"}};

constexpr Rule kStep2[] = {{U"ational", U"ate"}, {U"tional", U"tion"}, {U"enci", U"ence"},   {U"anci", U"ance"},
                           {U"izer", U"ize"},    {U"bli", U"ble"},     {U"entli", U"ent"},   {U"eli", U"e"},
                           {U"ousli", U"ous"},   {U"ization", U"ize"}, {U"ation", U"ate"},   {U"ator", U"ate"},
                           {U"alism", U"al"},    {U"iveness", U"ive"}, {U"fulness", U"ful"}, {U"ousness", U"ous"},
                           {U"aliti", U"al"},    {U"iviti", U"ive"},   {U"biliti", U"ble"},  {U"fulli", U"ful"}};
constexpr Rule kStep3[] = {{U"icate", U"ic"}, {U"ative", U""}, {U"alize", U"al"}, {U"iciti", U"ic"},
                           {U"ical", U"ic"},  {U"ful", U""},   {U"ness", U""}};
constexpr Rule kStep4[] = {{U"al"},   {U"ance"}, {U"ence"},  {U"er"},   {U"ic"},  {U"able"},
                           {U"ible"}, {U"ant"},  {U"ement"}, {U"ment"}, {U"ent"}, {U"ou"},
                           {U"ism"},  {U"ate"},  {U"iti"},   {U"ous"},  {U"ive"}, {U"ize"}};

// 'c' for each consonant and 'v' for each vowel. A y is a vowel after a consonant.
std::string shape_of(Letters word) {
  std::string shape;
  for (const char32_t c : word) {
    const bool is_vowel = Letters(U"aeiou").find(c) != Letters::npos || (c == 'y' && shape.ends_with('c'));
    shape += is_vowel ? 'v' : 'c';
  }
  return shape;
}

// How many times a consonant follows a vowel.
int measure(Letters word) {
  const std::string shape = shape_of(word);
  int count = 0;
  for (size_t i = 1; i < shape.size(); ++i) count += shape[i - 1] == 'v' && shape[i] == 'c' ? 1 : 0;
  return count;
}

Letters without(Letters word, size_t letters) { return word.substr(0, word.size() - letters); }

// As in "hop". NLTK also takes a whole word such as "ow".
bool is_one_short_syllable(Letters word) {
  const std::string shape = shape_of(word);
  return measure(word) == 1 &&
         (shape == "vc" || (shape.ends_with("cvc") && Letters(U"wxy").find(word.back()) == Letters::npos));
}

// Only the first rule whose suffix fits is tried.
void apply(std::u32string& word, std::span<const Rule> rules, int least_measure) {
  const auto rule = std::ranges::find_if(rules, [&](const Rule& r) { return word.ends_with(r.suffix); });
  if (rule == rules.end() || measure(without(word, rule->suffix.size())) < least_measure) return;
  word.resize(word.size() - rule->suffix.size());
  word += rule->replacement;
}

void drop_plural(std::u32string& word) {
  if (word.ends_with(U"sses") || (word.ends_with(U"ies") && word.size() != 4)) {
    word.resize(word.size() - 2);
  } else if (word.ends_with('s') && !word.ends_with(U"ss")) {
    word.pop_back();
  }
}

void drop_ed_or_ing(std::u32string& word) {
  if (word.ends_with(U"ied")) {
    word.resize(word.size() == 4 ? 3 : word.size() - 2);
    return;
  }
  if (word.ends_with(U"eed")) {
    if (measure(without(word, 3)) > 0) word.pop_back();
    return;
  }
  const size_t suffix = word.ends_with(U"ed") ? 2 : word.ends_with(U"ing") ? 3 : 0;
  const std::string shape = shape_of(without(word, suffix));
  if (suffix == 0 || shape.find('v') == std::string::npos) return;
  word.resize(shape.size());
  if (word.size() > 1 && word.back() == word[word.size() - 2] && shape.back() == 'c') {
    if (Letters(U"lsz").find(word.back()) == Letters::npos) word.pop_back();
  } else if (word.ends_with(U"at") || word.ends_with(U"bl") || word.ends_with(U"iz") || is_one_short_syllable(word)) {
    word += 'e';
  }
}

}  // namespace

std::string porter_stem(std::string_view text) {
  std::u32string word = code_points(text);
  if (const auto* irregular = std::ranges::find(kIrregular, Letters(word), &Rule::suffix);
      irregular != std::end(kIrregular)) {
    word = irregular->replacement;
  } else if (word.size() > 2) {
    drop_plural(word);                                                                                         // 1a
    drop_ed_or_ing(word);                                                                                      // 1b
    if (word.size() > 2 && word.back() == 'y' && shape_of(without(word, 1)).back() == 'c') word.back() = 'i';  // 1c
    if (word.ends_with(U"alli") && measure(without(word, 4)) > 0) word.resize(word.size() - 2);
    if (word.ends_with(U"logi") && measure(without(word, 3)) > 0) {
      word.pop_back();
    } else {
      apply(word, kStep2, 1);
    }
    apply(word, kStep3, 1);
    if (word.ends_with(U"sion") || word.ends_with(U"tion")) {
      if (measure(without(word, 3)) > 1) word.resize(word.size() - 3);
    } else {
      apply(word, kStep4, 2);
    }
    if (word.ends_with('e') && measure(without(word, 1)) > 0 && !is_one_short_syllable(without(word, 1)))
      word.pop_back();                                                            // 5a
    if (word.ends_with(U"ll") && measure(without(word, 1)) > 1) word.pop_back();  // 5b
  }
  std::string stem;
  for (const char32_t c : word) append_utf8(stem, c);
  return stem;
}

}  // namespace stapes
