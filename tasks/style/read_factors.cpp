// A shallow parser. Words such as "loudly" speak for themselves; the work is to find the noun of each "low" or
// "normal".
#include <algorithm>
#include <bitset>
#include <set>

#include "tasks/style/caption_words.h"
#include "tasks/style/factors.h"

namespace stapes {
namespace {

constexpr std::array<std::array<std::string_view, 3>, kVoiceFactors.size()> kValueNames = {
    {{"male", "", "female"}, {"low", "normal", "high"}, {"slow", "normal", "fast"}, {"low", "normal", "high"}}};

using Mentions = std::map<std::string, std::set<std::string>>;

template <class... Roles>
bool is(const Word& word, Roles... roles) {
  return ((word.role == roles) || ...);
}

bool is_vague(Aspect aspect) { return aspect == Aspect::voice || aspect == Aspect::speech; }

// Finds the factors that are data, and marks their words as taken.
class DataReader {
 public:
  DataReader(std::vector<Word>& words, const FactorValues& known) : words_(words) {
    for (const auto& [name, values] : known) {
      const size_t voice = std::ranges::find(kVoiceFactors, name) - kVoiceFactors.begin();
      for (const std::string& value : values) {
        if (voice < kVoiceFactors.size() && std::ranges::count(kValueNames[voice], value) > 0) continue;
        Phrase phrase{&name, &value, caption_words(name), caption_words(value)};
        if (!phrase.name_words.empty() && !phrase.value_words.empty()) phrases_.push_back(std::move(phrase));
      }
    }
    // "very angry" before "angry", and "native accent" before "accent".
    std::ranges::stable_sort(phrases_, std::greater{},
                             [](const Phrase& p) { return std::pair(p.name_words.size(), p.value_words.size()); });
  }

  Mentions read() {
    for (const auto form : {&DataReader::name_then_value, &DataReader::value_then_name, &DataReader::value_alone}) {
      for (const Phrase& phrase : phrases_) {
        for (size_t at = 0; at < words_.size(); ++at) {
          if (const size_t end = (this->*form)(phrase, at)) take(phrase, at, end);
        }
      }
    }
    return mentions_;
  }

 private:
  struct Phrase {
    const std::string* name;
    const std::string* value;
    std::vector<Word> name_words, value_words;
  };

  // This and the three forms return where the match ends, or 0.
  size_t match(std::span<const Word> phrase, size_t at) const {
    for (const Word& word : phrase) {
      if (at >= words_.size() || is(words_[at], Role::taken) || words_[at++].text != word.text) return 0;
    }
    return at;
  }

  size_t name_then_value(const Phrase& phrase, size_t at) const {
    at = match(phrase.name_words, at);
    if (at == 0 || at == words_.size() || !is(words_[at], Role::copula)) return 0;
    for (++at; at < words_.size(); ++at) {
      if (const size_t end = match(phrase.value_words, at)) return end;
      if (!is(words_[at], Role::filler)) break;
    }
    return 0;
  }

  size_t value_then_name(const Phrase& phrase, size_t at) const {
    at = match(phrase.value_words, at);
    return at == 0 ? 0 : match(phrase.name_words, at);
  }

  // Only for a value that can mean nothing else: not "normal", "2", "no", or one that two factors share.
  size_t value_alone(const Phrase& phrase, size_t at) const {
    const size_t end = match(phrase.value_words, at);
    if (end == 0) return 0;
    const auto is_distinctive = [](const Word& word) {
      const bool is_spoken_for = !is(word, Role::unknown) && !(is(word, Role::filler) && word.text.ends_with("ly"));
      return !is_spoken_for && word.text.size() > 2 && word.text != "yes" &&
             word.text.find_first_not_of("0123456789") != std::string::npos;
    };
    const auto is_rival = [&](const Phrase& other) {
      return other.name != phrase.name &&
             std::ranges::equal(other.value_words, phrase.value_words, {}, &Word::text, &Word::text);
    };
    return std::ranges::any_of(phrase.value_words, is_distinctive) && std::ranges::none_of(phrases_, is_rival) ? end
                                                                                                               : 0;
  }

  void take(const Phrase& phrase, size_t start, size_t end) {
    size_t before = start;
    while (before > 0 && is(words_[before - 1], Role::filler, Role::article)) --before;
    if (before == 0 || !is(words_[before - 1], Role::negation)) mentions_[*phrase.name].insert(*phrase.value);
    for (size_t at = start; at < end; ++at) words_[at].role = Role::taken;
  }

  std::vector<Word>& words_;
  std::vector<Phrase> phrases_;
  Mentions mentions_;
};

// Drops fillers, and makes one noun of "speaking volume", "sound height" or "speed of speech".
std::vector<Word> simplified(std::span<const Word> words) {
  std::vector<Word> kept;
  for (size_t at = 0; at < words.size(); ++at) {
    Word word = words[at];
    const Word* next = at + 1 < words.size() ? &words[at + 1] : nullptr;
    const bool follows_noun = !kept.empty() && is(kept.back(), Role::noun);
    if (word.text == "moderately" && next && next->text.ends_with("ed")) word.role = Role::level;  // "paced"
    if (is(word, Role::filler)) continue;
    if (follows_noun && is(word, Role::of) && next && is(*next, Role::noun) && is_vague(next->aspect)) continue;
    if (follows_noun && is(word, Role::noun)) {
      if (is_vague(kept.back().aspect)) kept.back().aspect = std::min(kept.back().aspect, word.aspect);
      continue;
    }
    kept.push_back(std::move(word));
  }
  return kept;
}

class VoiceReader {
 public:
  explicit VoiceReader(std::vector<Word> words) : words_(std::move(words)) {}

  void read(Mentions& mentions) {
    for (const Word& each : words_) {
      if (each.aspect == Aspect::gender) said(Aspect::gender).set(static_cast<size_t>(each.level));
      if (each.text == "soprano") said(Aspect::gender).set(static_cast<size_t>(Level::high));
    }
    for (at_ = 0; at_ < words_.size(); ++at_) step(words_[at_]);
    settle_vague_levels();
    for (size_t factor = 0; factor < kVoiceFactors.size(); ++factor) {
      Levels levels = said_[factor];
      // "Neither fast nor slow" leaves one level. "Not loud" leaves two, and so names none.
      if (levels.none() && denied_[factor].count() == 2) levels = ~denied_[factor];
      for (size_t level = 0; level < levels.size(); ++level) {
        const std::string_view name = kValueNames[factor][level];
        if (levels[level] && !name.empty()) mentions[std::string(kVoiceFactors[factor])].emplace(name);
      }
    }
  }

 private:
  using Levels = std::bitset<3>;

  const Word& word(size_t at) const {
    static const Word kEnd{.role = Role::stop};
    return at < words_.size() ? words_[at] : kEnd;
  }
  Levels& said(Aspect aspect) { return said_[static_cast<size_t>(aspect)]; }
  bool subject_waits() const { return !subject_.empty() && !is_described_ && !is_vague(subject_.back()); }

  void step(const Word& current) {
    switch (current.role) {
      case Role::noun:
        return read_noun(current);
      case Role::level:
      case Role::size:
        return read_level(current);
      case Role::value:
        return read_value(current);
      case Role::negation:
        is_negated_ = true;
        return;
      case Role::conjunction:
        is_negated_ = is_negated_ && current.text == "or";
        return;
      case Role::of:
        is_after_of_ = true;
        return;
      case Role::comma:
      case Role::stop:
      case Role::taken:
        if (!is(current, Role::comma) || !continues_list(at_)) subject_.clear();
        is_negated_ = false;
        return;
      case Role::unknown:
      case Role::link:
        // "The pitch of the speaker is low" keeps its subject. "She speaks and the mood is low" does not.
        if (is_described_ || (is(current, Role::unknown) && !is_after_of_ && !subject_waits())) subject_.clear();
        if (current.text == "with") is_negated_ = false;
        return;
      default:
        return;
    }
  }

  // The noun that the commas, conjunctions and articles from here lead to, or 0.
  size_t continues_list(size_t at) const {
    if (!is(word(at), Role::comma, Role::conjunction)) return 0;
    while (is(word(at), Role::comma, Role::conjunction, Role::article) || word(at).aspect == Aspect::gender) ++at;
    return is(word(at), Role::noun) ? at : 0;
  }

  void read_noun(const Word& noun) {
    const bool is_listed = at_ == next_listed_ && !subject_.empty() && !is_described_;
    next_listed_ = continues_list(at_ + 1);
    // "The pitch of her voice" and "the volume she speaks at" are still about the first noun.
    if (is_vague(noun.aspect) && subject_waits()) return;
    if (!is_listed) subject_.clear();
    subject_.push_back(noun.aspect);
    is_described_ = false;
    is_after_of_ = false;
  }

  void read_value(const Word& value) {
    if (value.aspect == Aspect::gender) return;
    record(value.aspect, value);
    is_described_ = true;
    if (is(word(at_ + 1), Role::noun) && !is(word(at_ + 2), Role::copula, Role::level)) {
      subject_ = {word(++at_).aspect};
    }
  }

  void read_level(const Word& level) {
    const bool modifies_other = is(word(at_ + 1), Role::unknown, Role::taken);  // "high school", "normal intensity"
    if (const size_t noun = own_noun()) return describe_list(noun, level);
    if (!subject_.empty() && (!modifies_other || subject_waits())) {
      for (const Aspect aspect : subject_) record(aspect, level);
      is_described_ = true;
    } else if (!modifies_other) {
      describe_later_noun(level);
    }
  }

  // The noun in "low pitch", "low in pitch" or "a low male voice", or 0.
  size_t own_noun() const {
    size_t noun = at_ + 1;
    while (word(noun).aspect == Aspect::gender && !subject_waits()) ++noun;
    const bool has_adjective = is(word(noun), Role::unknown, Role::taken) && word(noun + 1).text == "voice";
    if (has_adjective && word(at_).level != Level::normal && !subject_waits()) ++noun;  // "a low angry voice"
    if (word(noun).text == "in" && !subject_waits()) ++noun;
    if (!is(word(noun), Role::noun) || (noun > at_ + 1 && word(noun).aspect == Aspect::speech)) return 0;
    // In "pitch high volume low", each level follows its noun.
    return subject_waits() && is(word(noun + 1), Role::copula, Role::level, Role::value) ? 0 : noun;
  }

  // "Normal pitch, speed and volume", unless the later nouns have a level of their own.
  void describe_list(size_t noun, const Word& level) {
    std::vector<Aspect> listed;
    size_t last = noun;
    for (size_t next = 0; (next = continues_list(last + 1)) && !is_vague(word(next).aspect); last = next) {
      listed.push_back(word(next).aspect);
    }
    if (is(word(last + 1), Role::copula, Role::level, Role::size, Role::negation, Role::value, Role::of) ||
        word(last + 1).text == "that" || word(last + 1).text == "which") {
      listed.clear();
      last = noun;
    }
    listed.push_back(word(noun).aspect);
    for (const Aspect aspect : listed) record(aspect, level);
    subject_ = {word(noun).aspect};
    is_described_ = true;
    at_ = last;
  }

  // "Neither high nor low in pitch", "a low, slow voice", or "loud and high" with no noun at all.
  void describe_later_noun(const Word& level) {
    size_t at = at_ + 1;
    bool shares_noun = true;
    for (; is(word(at), Role::comma, Role::conjunction, Role::negation, Role::level, Role::value); ++at) {
      shares_noun = shares_noun && !is(word(at), Role::value, Role::comma);
    }
    if (word(at).text == "in") ++at;
    const Word& noun = word(at);
    if (is(noun, Role::noun) && (shares_noun || noun.aspect == Aspect::voice)) return record(noun.aspect, level);
    const bool is_among_values = !shares_noun || (at_ >= 2 && is(words_[at_ - 2], Role::value));
    if (is_among_values && is(level, Role::level) && level.level != Level::normal) record(Aspect::voice, level);
  }

  void record(Aspect aspect, const Word& level) {
    if (is(level, Role::size) && is_vague(aspect)) aspect = Aspect::volume;
    if (aspect == Aspect::speech && level.level != Level::normal) aspect = Aspect::voice;
    if (is_negated_ && is_vague(aspect)) aspect = aspect == Aspect::voice ? Aspect::pitch : Aspect::speed;
    (is_negated_ ? denied_ : said_)[static_cast<size_t>(aspect)].set(static_cast<size_t>(level.level));
  }

  // A low voice is low in pitch, as in PromptSpeech, unless the caption gives the pitch as something else.
  void settle_vague_levels() {
    if (said(Aspect::speed).none()) said(Aspect::speed) = said(Aspect::speech);
    const Levels voice = said(Aspect::voice);
    if (said(Aspect::pitch).none()) said(Aspect::pitch) = voice;
    if (said(Aspect::volume).none()) said(Aspect::volume) = voice & ~said(Aspect::pitch);
  }

  std::vector<Word> words_;
  size_t at_ = 0;
  std::vector<Aspect> subject_;  // the nouns that a level with none of its own would describe
  size_t next_listed_ = 0;
  bool is_described_ = false;
  bool is_after_of_ = false;
  bool is_negated_ = false;
  std::array<Levels, 6> said_, denied_;  // by aspect
};

}  // namespace

Factors read_factors(std::string_view caption, const FactorValues& known) {
  std::vector<Word> words = caption_words(caption);
  Mentions mentions = DataReader(words, known).read();
  for (Word& word : words) {
    if (is(word, Role::taken)) word = {.role = Role::taken};
  }
  VoiceReader(simplified(words)).read(mentions);
  Factors factors;
  for (const auto& [name, values] : mentions) {
    if (values.size() == 1) factors.emplace_back(name, *values.begin());
  }
  sort_factors(factors);
  return factors;
}

}  // namespace stapes
