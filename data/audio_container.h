// What libsndfile does not tell apart: a file that was cut short, and one whose writer never went back to its header.
#pragma once

#include <string>
#include <string_view>

namespace stapes {

struct ContainerFacts {
  bool is_cut_short = false;
  // False for an MP3 with no Xing or Info frame, whose length is a guess from its first bit rate.
  bool states_length = true;
  // Bytes to show libsndfile in place of the header's own, so that it reads the samples right.
  size_t patch_at = 0;
  std::string patch;
};

ContainerFacts inspect_container(std::string_view bytes);

}  // namespace stapes
