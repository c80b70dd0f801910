#pragma once

#include <string>
#include <string_view>

namespace stapes {

enum class SubtitleFormat : unsigned char { srt, vtt };

// A file with one cue from 0 to `seconds`, or none if the text is empty. The text is one line, and stays text.
std::string subtitles(SubtitleFormat format, std::string_view text, double seconds);

}  // namespace stapes
