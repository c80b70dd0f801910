#include "models/adapters/cross_attention.h"

#include "runtime/ops/sequence.h"

namespace stapes {

Value cross_keys_and_values(const Module& model, int layer, Value frames, const AttentionShape& shape) {
  return model["blocks"][layer]["cross_attention.key_value"].linear(frames, 2 * shape.key_width());
}

Value cross_branch(const Module& model, int layer, Value x, const TransformerConfig& config,
                   const std::function<Value(Value q)>& attend) {
  const Module part = model["blocks"][layer]["cross_attention"];
  const Value q = part["query"].linear(part["norm"].layer_norm(x, config.norm_epsilon), config.attention.query_width());
  return part["output"].linear(attend(q), config.width);
}

CrossAttentionAdapter::CrossAttentionAdapter(const AdapterShape& shape, const TransformerConfig& decoder)
    : Adapter(shape, decoder, decoder.width), attention_(decoder.attention) {
  attention_.causal = false;
}

Heard CrossAttentionAdapter::connect(const Module& adapter, Value frames, const Drop& dropout) const {
  return {.frames = dropout(frames), .vector = segment_mean(adapter.graph(), frames)};
}

Value CrossAttentionAdapter::keys_and_values(Graph& g, int layer, Value frames) const {
  return cross_keys_and_values(Module::trained(g), layer, frames, attention_);
}

Value CrossAttentionAdapter::branch(Graph& g, int layer, Value x, const std::function<Value(Value q)>& attend) const {
  return cross_branch(Module::trained(g), layer, x, decoder_, attend);
}

}  // namespace stapes
