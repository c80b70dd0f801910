#include "models/transformer.h"

#include "runtime/ops/attention.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/rope.h"

namespace stapes {
namespace {

constexpr int kGateWidth = 8;

Value project(const Module& layer, Value x, int64_t width, bool has_bias) {
  return has_bias ? layer.linear(x, width) : layer.product(x, width);
}

Value scaled(Graph& g, Value x, float gain) { return gain == 1 ? x : multiply(g, x, fill_like(g, x, gain)); }

// How much of the bias by distance each head takes, for each row.
Value distance_gates(const Module& attention, const AttentionShape& shape, Value x) {
  const Value constant = attention["gate_constant"].weight(1, shape.heads, DType::f32);
  const Value weight = attention["gate"].weight(kGateWidth, shape.head_dim, DType::f32);
  return position_gates(attention.graph(), x, weight, attention["gate"].bias(kGateWidth), constant, shape.heads);
}

}  // namespace

TransformerConfig read_bert_style_blocks(const Config& config, float default_epsilon) {
  const int width = config.size("hidden_size", 768);
  return {.layers = config.integer("num_hidden_layers", 12, 1, Config::kMaxLayers),
          .width = width,
          .feed_forward_width = config.size("intermediate_size", 3072),
          .attention = config.heads("num_attention_heads", 12, width),
          .activation = config.activation("hidden_act", "gelu"),
          .norm_epsilon = config.number("layer_norm_eps", default_epsilon),
          .pre_norm = false};
}

Value transformer_block(const Module& model, const TransformerConfig& config, int layer, Value x,
                        const BlockHooks& hooks, const RelativePositions& relative) {
  Graph& g = model.graph();
  if (hooks.before_block) hooks.before_block(x);
  const Module block = model["blocks"][layer];
  const auto join = [&](Value branch) { return add(g, x, hooks.dropout ? hooks.dropout(branch) : branch); };
  const auto normalize = [&](const Module& norm, Value in) {
    return config.norm == NormKind::rms ? norm.rms_norm(in, config.norm_epsilon)
                                        : norm.layer_norm(in, config.norm_epsilon);
  };
  const auto residual = [&](const Module& part, const auto& branch) {
    if (config.pre_norm) return join(branch(part, normalize(part["norm"], x)));
    return normalize(part["norm"], join(branch(part, x)));
  };

  x = residual(block["attention"], [&](const Module& attention, Value in) {
    const AttentionShape& shape = config.attention;
    Value qkv = project(attention["qkv"], in, shape.query_width() + 2 * shape.key_width(), config.attention_bias);
    if (relative.rotary_positions) {
      qkv =
          rope(g, scaled(g, qkv, relative.rotary_gain), relative.rotary_positions, relative.rotary_frequencies, shape);
    }
    Value mixed;
    if (relative.distance_table) {
      mixed = biased_self_attention(g, qkv, distance_gates(attention, shape, in), relative.distance_table, shape);
    } else {
      mixed = hooks.self_attention ? hooks.self_attention(layer, qkv) : self_attention(g, qkv, shape);
    }
    // The values took the gain along with the queries and keys.
    mixed = scaled(g, mixed, 1 / relative.rotary_gain);
    return project(attention["output"], mixed, config.width, config.attention_bias);
  });
  if (hooks.extra_branch) x = join(hooks.extra_branch(layer, x));
  return residual(block["feed_forward"], [&](const Module& feed_forward, Value in) {
    const int64_t up_width = int64_t{config.feed_forward_width} * (config.gated ? 2 : 1);
    const Value up = project(feed_forward["up"], in, up_width, config.feed_forward_bias);
    const Value hidden = config.gated ? gated(g, up, config.activation) : activate(g, up, config.activation);
    return project(feed_forward["down"], hidden, config.width, config.feed_forward_bias);
  });
}

}  // namespace stapes
