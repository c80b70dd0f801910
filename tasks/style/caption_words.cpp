#include "tasks/style/caption_words.h"

#include <unordered_map>

#include "data/regex.h"
#include "data/text.h"

namespace stapes {
namespace {

struct Entry {
  std::string_view words;
  Role role;
  Aspect aspect = Aspect::voice;
  Level level = Level::normal;
};

constexpr Entry kVocabulary[] = {
    {"he his him himself man men male males boy boys guy guys gentleman gentlemen masculine masculinity mannish manly "
     "sir mr lad father",
     Role::value, Aspect::gender, Level::low},
    {"she her hers herself woman women female females girl girls lady ladies feminine femininity womanly womanish "
     "girlish madam mrs ms mother",
     Role::value, Aspect::gender, Level::high},
    {"bass deep deeper deeply baritone", Role::value, Aspect::pitch, Level::low},
    {"treble soprano shrill shrilly sharp squeaky falsetto piercing", Role::value, Aspect::pitch, Level::high},
    {"slow slowly slower slowest leisurely unhurried unhurriedly sluggish sluggishly drawl drawls drawling",
     Role::value, Aspect::speed, Level::low},
    {"fast faster fastest quick quickly quicker rapid rapidly swift swiftly brisk briskly speedy speedily hurry "
     "hurried hurriedly hasty hastily rushed rushes rushing",
     Role::value, Aspect::speed, Level::high},
    {"quiet quietly quieter soft softly softer faint faintly hushed whisper whispers whispered whispering murmur "
     "murmurs murmured murmuring",
     Role::value, Aspect::volume, Level::low},
    {"loud loudly louder loudest booming shout shouts shouted shouting yell yells yelled yelling roar roars roared "
     "roaring scream screams screamed screaming",
     Role::value, Aspect::volume, Level::high},
    {"low lower lowest lowered", Role::level, Aspect::voice, Level::low},
    {"normal normally medium mid middle middling moderate average ordinary general regular standard usual typical",
     Role::level, Aspect::voice, Level::normal},
    {"high higher highest raised", Role::level, Aspect::voice, Level::high},
    {"small smaller tiny weak", Role::size, Aspect::voice, Level::low},
    {"big bigger large larger huge powerful", Role::size, Aspect::voice, Level::high},
    {"pitch pitches pitched tone tones toned key keyed height register frequency intonation", Role::noun,
     Aspect::pitch},
    {"speed speeds rate pace paced tempo cadence", Role::noun, Aspect::speed},
    {"volume volumes loudness energy amplitude level", Role::noun, Aspect::volume},
    {"voice voices voiced vocal sound", Role::noun, Aspect::voice},
    {"speech language speak speaks speaking spoke spoken talk talks talking talked", Role::noun, Aspect::speech},
    {"not never neither nor without hardly isn't aren't wasn't weren't doesn't don't didn't", Role::negation},
    {"very so too quite rather somewhat bit little much more both all also still just pretty", Role::filler},
    {"is are was were be being been seems remains stays sounds : =", Role::copula},
    {"and or but yet & /", Role::conjunction},
    {"a an the this that", Role::article},
    {"of", Role::of},
    {"with at in on to for from as than when while though although because who whose which it its they their me us "
     "you here now today throughout overall people person say says said saying",
     Role::link},
    {", ( ) \u2013 \u2014", Role::comma},
    {". ; ! ?", Role::stop},
};

const Entry* look_up(std::string_view word) {
  static const auto entries = [] {
    std::unordered_map<std::string_view, const Entry*> by_word;
    for (const Entry& entry : kVocabulary) {
      for (const std::string_view listed : split_words(entry.words)) by_word.emplace(listed, &entry);
    }
    return by_word;
  }();
  const auto found = entries.find(word);
  return found == entries.end() ? nullptr : found->second;
}

Word word_of(std::string_view text) {
  const Entry* entry = look_up(text);
  if (entry) return {std::string(text), entry->role, entry->aspect, entry->level};
  return {std::string(text), text.size() > 4 && text.ends_with("ly") ? Role::filler : Role::unknown};
}

// PromptSpeech lost some of its commas, and the space with them: "normal volumefemale". 0 if this is no such pair.
size_t seam_of(std::string_view text) {
  constexpr size_t kShortest = 3, kLongestPair = 24;
  if (text.size() > kLongestPair || look_up(text)) return 0;
  for (size_t seam = kShortest; seam + kShortest <= text.size(); ++seam) {
    const Entry* left = look_up(text.substr(0, seam));
    const Entry* right = look_up(text.substr(seam));
    if (!left || !right || (left->role != Role::noun && left->role != Role::value)) continue;
    if (right->aspect == Aspect::gender || right->role == Role::article) return seam;
  }
  return 0;
}

}  // namespace

std::vector<Word> caption_words(std::string_view text) {
  static const Regex kWord(R"([\p{L}\p{M}\p{N}]+(?:'\p{L}+)?|[^\s\p{Z}_\-\x{2010}\x{2011}])");
  const std::string plain = replace_all(composed(lower_case(repair_utf8(text))), "\u2019", "'");
  std::vector<Word> words;
  kWord.for_each_match(plain, [&](std::string_view word) {
    if (word.size() > 2 && word.ends_with("'s")) word.remove_suffix(2);
    if (const size_t seam = seam_of(word)) {
      words.insert(words.end(), {word_of(word.substr(0, seam)), word_of(",")});
      word.remove_prefix(seam);
    }
    words.push_back(word_of(word));
  });
  return words;
}

}  // namespace stapes
