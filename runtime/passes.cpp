#include "runtime/passes.h"

#include <algorithm>

#include "runtime/ops/elementwise.h"

namespace stapes {

std::vector<Node> live_nodes(const Graph& graph) {
  std::vector<bool> needed(graph.value_count());
  for (const auto& [name, value] : graph.outputs()) needed[value.id] = true;

  std::vector<Node> live;
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    const bool read = std::ranges::any_of(node->out, [&](Value out) { return needed[out.id]; });
    if (!read && node->op->updated_inputs() == 0) continue;
    for (const Value in : node->in) needed[in.id] = true;
    live.push_back(*node);
  }
  std::ranges::reverse(live);
  return live;
}

std::vector<Node> fuse(const Graph& graph, std::vector<Node> nodes) {
  std::vector<int> readers(graph.value_count());
  for (const auto& [name, value] : graph.outputs()) ++readers[value.id];
  for (const Node& node : nodes) {
    for (const Value in : node.in) ++readers[in.id];
  }

  std::vector<Node> fused;
  std::vector<int> producer(graph.value_count(), -1);
  const auto absorb = [&](const Node& node) {
    const auto* activation = dynamic_cast<const Activate*>(node.op.get());
    if (!activation && node.op->name() != Add::kName) return false;
    // Of an addition's operands take the later, so that the other is ready when the fused node runs.
    const auto [other, operand] =
        std::ranges::minmax(node.in.front(), node.in.back(), {}, [&](Value in) { return producer[in.id]; });
    if (producer[operand.id] < 0 || readers[operand.id] != 1) return false;

    Node& host = fused[producer[operand.id]];
    OpPtr op = activation ? host.op->with_activation(activation->activation) : host.op->with_residual();
    if (!op) return false;
    host.op = std::move(op);
    if (!activation) host.in.push_back(other);
    host.out = node.out;
    producer[node.out.front().id] = producer[operand.id];
    return true;
  };

  for (Node& node : nodes) {
    if (absorb(node)) continue;
    for (const Value out : node.out) producer[out.id] = static_cast<int>(fused.size());
    fused.push_back(std::move(node));
  }
  return fused;
}

}  // namespace stapes
