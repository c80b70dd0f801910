// The rewrites between a graph as a model builds it and the nodes that run.
#pragma once

#include "runtime/graph.h"

namespace stapes {

// The nodes that an output, or an update in place, depends on.
std::vector<Node> live_nodes(const Graph& graph);

// Folds activations and additions into the product or norm before them, wherever nothing else reads the value between.
// A gradient that needs that value is such a reader, so training graphs need no rule of their own.
std::vector<Node> fuse(const Graph& graph, std::vector<Node> nodes);

// Makes a ConvPair of a waveform's first convolution, its norm and the convolution after it, if the back end has a
// kernel for that and nothing else reads the values between. It follows `fuse`.
std::vector<Node> pair_convolutions(const Backend& backend, const Graph& graph, std::vector<Node> nodes);

// For each node, the input whose memory its result may take on the host, or none. That is where the op reads an element
// before it writes the same one, an earlier node made the input, and nothing needs it afterwards.
std::vector<Value> overwritable_inputs(const Graph& graph, std::span<const Node> nodes);

}  // namespace stapes
