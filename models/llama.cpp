#include "models/llama.h"

#include <fmt/core.h>

#include "models/rotary.h"
#include "runtime/ops/indexing.h"

namespace stapes {
namespace {

AttentionShape grouped_heads(const Config& config, int width) {
  const int heads = config.size("num_attention_heads", 32);
  const int kv_heads = config.size("num_key_value_heads", heads);
  if (heads % kv_heads != 0) {
    config.refuse("num_key_value_heads", fmt::format("a number that divides the {} attention heads", heads));
  }
  const int head_dim = config.has("head_dim") ? config.integer("head_dim", 0, 1, Config::kMaxSize / heads)
                                              : config.heads("num_attention_heads", heads, width).head_dim;
  return {.heads = heads, .kv_heads = kv_heads, .head_dim = head_dim, .causal = true};
}

}  // namespace

Llama::Llama(const Config& config) : tied_(config.flag("tie_word_embeddings", false)) {
  const int width = config.size("hidden_size", 4096);
  transformer = {.layers = config.integer("num_hidden_layers", 32, 1, Config::kMaxLayers),
                 .width = width,
                 .feed_forward_width = config.size("intermediate_size", 11008),
                 .attention = grouped_heads(config, width),
                 .activation = config.activation("hidden_act", "silu"),
                 .norm_epsilon = config.number("rms_norm_eps", 1e-6F),
                 .norm = NormKind::rms,
                 .gated = true,
                 .attention_bias = config.flag("attention_bias", false),
                 .feed_forward_bias = config.flag("mlp_bias", false)};
  vocabulary = config.size("vocab_size", 32000);
  max_positions = config.size("max_position_embeddings", 2048);
  text_boundary = "</s>";

  const Rotary rotary(config, transformer.attention.head_dim, max_positions);
  frequencies_.assign(rotary.frequencies.begin(), rotary.frequencies.end());
  rotary_gain_ = rotary.gain;
}

std::vector<DerivedWeight> Llama::derived_weights() const {
  return {{.name = "frequencies.weight", .formula = [values = frequencies_](auto) { return values; }}};
}

Value Llama::embed(Graph& g, Value tokens) const {
  return gather_rows(g, Module::frozen(g)["tokens"].weight(vocabulary, transformer.width, DType::i8), tokens);
}

Value Llama::hidden(Graph& g, Value embeddings, Value positions, const BlockHooks& hooks) const {
  const Module model = Module::frozen(g);
  const RelativePositions relative{
      .rotary_positions = positions,
      .rotary_frequencies = model["frequencies"].weight(1, std::ssize(frequencies_), DType::f32),
      .rotary_gain = rotary_gain_};
  Value x = embeddings;
  for (int layer = 0; layer < transformer.layers; ++layer) {
    x = transformer_block(model, transformer, layer, x, hooks, relative);
  }
  return x;
}

Value Llama::logits(Graph& g, Value hidden) const {
  const Module model = Module::frozen(g);
  return model[tied_ ? "tokens" : "head"].product(model["norm"].rms_norm(hidden, transformer.norm_epsilon), vocabulary);
}

}  // namespace stapes
