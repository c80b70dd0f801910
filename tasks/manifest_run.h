// Transcribes rows into a manifest, in a way that can go on after a crash.
//
// Finished rows are appended to OUTPUT.partial. The manifest itself appears whole at the end. Each row's "run" is a
// stamp of the model and settings, which a resumed run must share, and a stamp of its clip.
#pragma once

#include "tasks/transcriber.h"

namespace stapes {

struct ManifestOutput {
  std::filesystem::path path;  // empty for none
  bool resume = false;
};

// The sink gets every row's transcript in order, those of an earlier run included.
void transcribe_rows(Transcriber& transcriber, std::span<const Row> rows, const ManifestOutput& output,
                     const Transcriber::Sink& sink);

// The object that --format json prints.
std::string to_json(std::string_view id, const Transcript& transcript);

}  // namespace stapes
