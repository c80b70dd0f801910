// A language model on its own.
#pragma once

#include "tasks/decoding/search.h"
#include "tasks/model.h"

namespace stapes {

// The model's generation config, or what transformers would take from its config if it has none.
SearchSettings search_settings_of(const Model& decoder, int prompt_tokens);
// The token that a text starts with.
int32_t start_token_of(const Model& decoder);

struct Continuation {
  std::string text;  // without the prompt
  Hypothesis hypothesis;
};

Continuation generate(const Model& decoder, std::string_view prompt, const SearchOptions& options);

}  // namespace stapes
