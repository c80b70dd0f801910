#pragma once

#include "data/manifest.h"

namespace stapes {

// The column that marks a row's text as written by annotate, with the value "generated".
inline constexpr const char* kTextSource = "text_source";

// The words that are spoken in each row's clip, or "" where the manifest does not say. They are in `transcript`, in
// factors.transcript, or else in the text, unless that is a caption or a translation.
std::vector<std::string> transcripts_of(std::span<const Row> rows);

}  // namespace stapes
