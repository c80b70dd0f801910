// The two graphs of decoding over a KV cache. Each takes the inputs "cache.<layer>", on the axis "cache".
#pragma once

#include "models/cross_attention_adapter.h"
#include "models/text_decoder.h"

namespace stapes {

std::string cache_input(int layer);

// Writes clips' cross-attention keys and values into the cache.
// On "frames": features, frame_positions, and the slots to write, new_slots.
Graph memory_graph(const TextDecoder& decoder, const CrossAttentionAdapter& adapter);

// Takes any mix of prompts and single next tokens one step on. The adapter may be null.
// On "rows": tokens, positions, new_slots, and the spans of `slots` that each row attends to, text_spans and
// frame_spans. On "beams": last_rows, the rows that want a next token. Outputs: those of top_tokens, on "candidates".
Graph step_graph(const TextDecoder& decoder, const CrossAttentionAdapter* adapter);

}  // namespace stapes
