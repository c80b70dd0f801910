// The words of a style caption, each with the part that it can play in describing a voice.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stapes {

// The first four are in the order of kVoiceFactors. "Voice" and "speech" leave open which of them is meant.
enum class Aspect { gender, pitch, speed, volume, voice, speech };
enum class Level { low, normal, high };  // for gender, low is male and high is female

enum class Role {
  unknown,
  noun,         // pitch, pace, voice
  level,        // low, medium: says nothing without a noun
  size,         // small, big: a level that, said of a voice, is its volume
  value,        // loudly, deep, she: has an aspect and a level
  negation,     // not, neither
  filler,       // very, rather
  copula,       // is, sounds, a colon
  conjunction,  // and, or
  article,
  of,
  link,   // other small words, which no adjective describes
  comma,  // or a dash or bracket
  stop,
  taken,  // part of another factor's name or value
};

struct Word {
  std::string text;  // in lower case
  Role role = Role::unknown;
  Aspect aspect = Aspect::voice;
  Level level = Level::normal;
};

// Hyphens and underscores separate words, and each punctuation mark is one.
std::vector<Word> caption_words(std::string_view text);

}  // namespace stapes
