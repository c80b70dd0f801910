#include "runtime/graph.h"

#include <cassert>

#include "runtime/error.h"

namespace stapes {

Value Graph::add_value(ValueType type) {
  types_.push_back(std::move(type));
  return {static_cast<int32_t>(types_.size() - 1)};
}

Value Graph::input(const std::string& name, ValueType type) {
  assert(!inputs_.contains(name));
  return inputs_[name] = add_value(std::move(type));
}

Value Graph::weight(const WeightSpec& spec) {
  const ValueType type{Axis::fixed(spec.rows), spec.cols};
  Value& value = weight_names_[spec.name];
  if (!value) {
    value = add_value(type);
    weights_.push_back({spec, value});
  }
  assert(types_[value.id] == type);
  return value;
}

void Graph::output(const std::string& name, Value value) {
  assert(value && !outputs_.contains(name));
  outputs_[name] = value;
}

std::vector<Value> Graph::apply(OpPtr op, std::vector<Value> in) {
  std::vector<ValueType> in_types;
  in_types.reserve(in.size());
  for (const Value value : in) in_types.push_back(type(value));

  std::vector<Value> out;
  try {
    for (ValueType& result : op->infer(in_types)) out.push_back(add_value(std::move(result)));
  } catch (const Error& error) {
    std::string shapes;
    for (const ValueType& given : in_types) shapes += fmt::format(" [{}, {}]", given.rows.name(), given.cols);
    fail("{}: {}, but got{}", layer_.empty() ? "graph" : layer_, error.what(), shapes);
  }
  nodes_.push_back({std::move(op), std::move(in), out, layer_});
  return out;
}

std::vector<WeightSpec> Graph::weight_specs(bool trained) const {
  std::vector<WeightSpec> specs;
  for (const Weight& weight : weights_) {
    if (weight.spec.trained == trained) specs.push_back(weight.spec);
  }
  return specs;
}

}  // namespace stapes
