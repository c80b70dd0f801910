// Tells what a manifest's texts are: the words that are spoken, or captions on how.
#pragma once

#include "data/manifest.h"

namespace stapes {

// The column that marks a row's text as written by annotate, with the value "generated".
inline constexpr const char* kTextSource = "text_source";

// Whether each row's text is a style caption, and not a transcript.
std::vector<bool> are_captioned(std::span<const Row> rows);

// The words that are spoken in each row's clip, or "" where the manifest does not say. They are in `transcript`, in
// factors.transcript, or else in the text, unless that is a caption or a translation.
std::vector<std::string> transcripts_of(std::span<const Row> rows);

}  // namespace stapes
