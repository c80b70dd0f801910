#include "models/gpt2.h"

#include "runtime/ops/elementwise.h"
#include "runtime/ops/indexing.h"

namespace stapes {

Gpt2::Gpt2(const Config& config) : tied_(config.flag("tie_word_embeddings", true)) {
  config.expect("scale_attn_weights", "true");
  config.expect("scale_attn_by_inverse_layer_idx", "false");
  config.expect("add_cross_attention", "false");

  const int width = config.size("n_embd", 768);
  transformer = {.layers = config.integer("n_layer", 12, 1, Config::kMaxLayers),
                 .width = width,
                 .feed_forward_width = config.size("n_inner", 4 * width),
                 .attention = config.heads("n_head", 12, width),
                 .activation = config.activation("activation_function", "gelu_new"),
                 .norm_epsilon = config.number("layer_norm_epsilon", 1e-5F)};
  transformer.attention.causal = true;
  vocabulary = config.size("vocab_size", 50257);
  max_positions = config.size("n_positions", 1024);
  text_boundary = "<|endoftext|>";
}

Value Gpt2::embed(Graph& g, Value tokens) const {
  return gather_rows(g, Module::frozen(g)["tokens"].weight(vocabulary, transformer.width, DType::i8), tokens);
}

Value Gpt2::hidden(Graph& g, Value embeddings, Value positions, const BlockHooks& hooks) const {
  const Module model = Module::frozen(g);
  const Value places =
      gather_rows(g, model["positions"].weight(max_positions, transformer.width, DType::f16), positions);
  Value x = add(g, embeddings, places);
  if (hooks.dropout) x = hooks.dropout(x);
  for (int layer = 0; layer < transformer.layers; ++layer) x = transformer_block(model, transformer, layer, x, hooks);
  return x;
}

Value Gpt2::logits(Graph& g, Value hidden) const {
  const Module model = Module::frozen(g);
  const Value x = model["norm"].layer_norm(hidden, transformer.norm_epsilon);
  return model[tied_ ? "tokens" : "head"].product(x, vocabulary);
}

}  // namespace stapes
