// What libsndfile does not tell apart: a file that was cut short, and one whose writer never went back to its header.
#pragma once

#include <optional>
#include <string_view>

namespace stapes {

struct ContainerFacts {
  bool is_cut_short = false;
  // False for an MP3 with no Xing or Info frame, whose length is a guess from its first bit rate.
  bool states_length = true;
  // The offset of a WAV's 32-bit data size, if the samples really go on to the end of the file.
  std::optional<size_t> unfinished_size_at;
};

ContainerFacts inspect_container(std::string_view bytes);

}  // namespace stapes
