// What an adapter makes of a whole clip: the one vector that it has learned to sum the clip up in.
#pragma once

#include "tasks/transcriber.h"

namespace stapes {

struct SpeechVector {
  std::vector<float> values;
  std::string error;  // empty on success
};

// One for each row. A bad clip gets an error, and the rest go on.
std::vector<SpeechVector> speech_vectors(const Context& context, const std::string& adapter,
                                         const TranscribeOptions& options, std::span<const Row> rows);

}  // namespace stapes
