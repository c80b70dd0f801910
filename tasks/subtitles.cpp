#include "tasks/subtitles.h"

#include <fmt/core.h>

#include <cmath>

#include "data/text.h"

namespace stapes {

std::string subtitles(SubtitleFormat format, std::string_view text, double seconds) {
  const bool is_vtt = format == SubtitleFormat::vtt;
  const auto time = [&](int64_t ms) {
    return fmt::format("{:02}:{:02}:{:02}{}{:03}", ms / 3'600'000, ms / 60'000 % 60, ms / 1000 % 60, is_vtt ? '.' : ',',
                       ms % 1000);
  };
  std::string file = is_vtt ? "WEBVTT\n\n" : "";
  if (text.empty()) return file;
  // SRT has no escapes.
  const std::string cue =
      is_vtt ? replace_all(replace_all(replace_all(text, "&", "&amp;"), "<", "&lt;"), ">", "&gt;") : std::string(text);
  return file + fmt::format("1\n{} --> {}\n{}\n\n", time(0), time(std::llround(seconds * 1000)), cue);
}

}  // namespace stapes
