// What training minimizes, as a graph, and the graph of its gradient.
#pragma once

#include "models/adapters/adapter.h"
#include "models/text_decoder.h"

namespace stapes {

struct LossSettings {
  float dropout = 0;  // in the decoder
  float adapter_dropout = 0;
  std::vector<int> factor_classes;  // of each factor that a linear head is to tell from the clip's vector
  bool recompute = false;           // whether the gradient runs each of the decoder's blocks again, to save memory
};

// The heads are scaffolding: a checkpoint holds them, and an adapter does not.
inline bool is_factor_head(std::string_view weight) { return weight.starts_with("factors."); }
inline std::string factor_input(size_t factor, std::string_view what) {
  return "factors." + std::to_string(factor) + "." + std::string(what);
}

// Inputs, beside the adapter's: on "rows", inputs (-1 in a prefix), prefix_rows (-1 elsewhere) and positions; on
// "tokens", targets and the scored_rows that predict them; for each clip, dropout_keys and adapter_keys.
// The output "losses" is the cross-entropy of each target token.
Graph loss_graph(const TextDecoder& decoder, const Adapter& adapter);

// Also has an output for each trained weight, under its name: the gradient of the losses, each times its "loss_scale",
// and of each factor's cross-entropy against its input "classes", times its input "scale".
Graph gradient_graph(const TextDecoder& decoder, const Adapter& adapter, const LossSettings& settings);

}  // namespace stapes
