#pragma once

#include <optional>
#include <string_view>

namespace stapes {

// Roughly how many syllables a text takes to say, from its groups of vowels. `lang` is a tag such as "en-US"; if it is
// empty, a text with no accents is taken for English. Absent for digits, other scripts than Latin, and no words.
std::optional<int> count_syllables(std::string_view text, std::string_view lang);

}  // namespace stapes
