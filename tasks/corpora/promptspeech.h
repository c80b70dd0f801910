// PromptSpeech's style captions, joined to the LibriTTS recordings that they describe.
#pragma once

#include <filesystem>

#include "tasks/reporter.h"

namespace stapes {

// Writes train.jsonl, dev.jsonl and test.jsonl into `folder`, by the LibriTTS subset that holds each clip. `csv` is
// Real_training.csv. Rows whose audio is missing are left out and noted to the reporter. Returns how many they are.
size_t import_promptspeech(const std::filesystem::path& csv, const std::filesystem::path& libritts,
                           const std::filesystem::path& folder, Reporter& reporter);

}  // namespace stapes
