#include "models/transformer.h"

#include "runtime/ops/attention.h"
#include "runtime/ops/elementwise.h"

namespace stapes {

Value transformer_block(const Module& model, const TransformerConfig& config, int layer, Value x,
                        const BlockHooks& hooks) {
  Graph& g = model.graph();
  if (hooks.before_block) hooks.before_block(x);
  const Module block = model["blocks"][layer];
  const auto join = [&](Value branch) { return add(g, x, hooks.dropout ? hooks.dropout(branch) : branch); };
  const auto residual = [&](const Module& part, const auto& branch) {
    if (config.pre_norm) return join(branch(part, part["norm"].layer_norm(x, config.norm_epsilon)));
    return part["norm"].layer_norm(join(branch(part, x)), config.norm_epsilon);
  };

  x = residual(block["attention"], [&](const Module& attention, Value in) {
    const AttentionShape& shape = config.attention;
    const Value qkv = attention["qkv"].linear(in, shape.query_width() + 2 * shape.key_width());
    const Value mixed = hooks.self_attention ? hooks.self_attention(layer, qkv) : self_attention(g, qkv, shape);
    return attention["output"].linear(mixed, config.width);
  });
  if (hooks.extra_branch) x = join(hooks.extra_branch(layer, x));
  return residual(block["feed_forward"], [&](const Module& feed_forward, Value in) {
    const Value hidden = activate(g, feed_forward["up"].linear(in, config.feed_forward_width), config.activation);
    return feed_forward["down"].linear(hidden, config.width);
  });
}

}  // namespace stapes
