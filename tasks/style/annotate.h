// Makes a training set for style captioning out of any recordings. docs/annotating.md has the rules.
#pragma once

#include "tasks/journal.h"
#include "tasks/transcriber.h"

namespace stapes {

struct AnnotateOptions {
  ManifestOutput output;
  std::filesystem::path edges;  // those that an earlier run saved; if empty, the corpus's own tertiles
  bool acoustic_rate = false;   // even where there is a transcript
  int captions = 1;             // for each clip, up to kMaxCaptions
  uint64_t seed = 0;
  std::string gender_adapter;    // a style adapter, to guess the perceived gender where the manifest gives none
  TranscribeOptions transcribe;  // for that adapter
};

// Where the edges of a manifest are saved: beside it, as MANIFEST.edges.json.
std::filesystem::path edges_path(const std::filesystem::path& manifest);

// Writes the manifest and its edges; the caller has claimed the manifest's path. Each bad or silent clip is noted to
// the reporter and keeps its line. Returns how many there were.
size_t annotate(const Context& context, std::span<const Row> rows, const AnnotateOptions& options);

}  // namespace stapes
