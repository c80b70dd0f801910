#include "runtime/autodiff.h"

#include <algorithm>

#include "runtime/ops/elementwise.h"

namespace stapes {
namespace {

std::vector<bool> values_fed_by(const Graph& g, std::span<const Value> sources) {
  std::vector<bool> fed(g.value_count());
  for (const Value source : sources) fed[source.id] = true;
  for (const Node& node : g.nodes()) {
    if (std::ranges::none_of(node.in, [&](Value in) { return fed[in.id]; })) continue;
    for (const Value out : node.out) fed[out.id] = g.type(out).dtype != DType::i32;
  }
  return fed;
}

}  // namespace

std::vector<Value> differentiate(Graph& g, std::span<const Seed> seeds, std::span<const Value> sources) {
  const std::vector<bool> wanted = values_fed_by(g, sources);
  std::vector<Value> gradients(g.value_count());
  const auto contribute = [&](Value value, Value gradient) {
    if (!gradient || !wanted[value.id]) return;
    Value& total = gradients[value.id];
    total = total ? add(g, total, gradient) : gradient;
  };

  const std::vector<Node> forward = g.nodes();
  for (const Seed& seed : seeds) contribute(seed.value, seed.gradient);
  for (auto node = forward.rbegin(); node != forward.rend(); ++node) {
    if (std::ranges::none_of(node->out, [&](Value out) { return bool{gradients[out.id]}; })) continue;
    Backward backward{.graph = g, .in = node->in, .out = node->out, .d_in = std::vector<Value>(node->in.size())};
    for (const Value out : node->out) backward.d_out.push_back(gradients[out.id]);
    for (const Value in : node->in) backward.wanted.push_back(wanted[in.id]);
    g.enter("the gradient of " + node->layer);
    node->op->differentiate(backward);
    for (size_t i = 0; i < node->in.size(); ++i) contribute(node->in[i], backward.d_in[i]);
  }

  std::vector<Value> result;
  for (const Value source : sources) {
    result.push_back(gradients[source.id] ? gradients[source.id] : fill_like(g, source, 0));
  }
  return result;
}

}  // namespace stapes
