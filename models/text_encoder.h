// A model that gives each token of a text a vector that depends on the whole text.
#pragma once

#include "models/transformer.h"

namespace stapes {

class TextEncoder {
 public:
  virtual ~TextEncoder() = default;

  // tokens and positions: i32 [rows, 1], on an axis whose segments are the texts. Positions count from 0 in each text.
  // Gives layers + 1 states [rows, width]: the embeddings, then the output of each block.
  virtual std::vector<Value> states(Graph& g, Value tokens, Value positions) const = 0;

  int layers = 0;
  int width = 0;
  TransformerConfig transformer;
  int vocabulary = 0;
  int max_positions = 0;  // the most tokens in a text, its start and end tokens included
};

}  // namespace stapes
