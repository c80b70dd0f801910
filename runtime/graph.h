// A computation, built once and run for any batch on any device. Nodes are kept in the order they run.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "runtime/op.h"

namespace stapes {

struct Node {
  OpPtr op;
  std::vector<Value> in;
  std::vector<Value> out;
  std::string layer;  // where in the model it is, for messages
};

struct WeightSpec {
  std::string name;
  int64_t rows = 0;
  int64_t cols = 0;
  DType lowest = DType::f32;  // the coarsest type it may be stored in; f16 stands for either 16-bit type
  bool trained = false;       // it belongs to an adapter, and not to a frozen base
};

class Graph {
 public:
  struct Weight {
    WeightSpec spec;
    Value value;
  };
  using Names = std::map<std::string, Value, std::less<>>;

  Value input(const std::string& name, ValueType type);
  // Declaring a name again gives the same value, which is how weights are tied.
  Value weight(const WeightSpec& spec);
  void output(const std::string& name, Value value);

  std::vector<Value> apply(OpPtr op, std::vector<Value> in);
  // Adds a node and gives its first output.
  template <class OpType>
  Value emit(OpType op, std::vector<Value> in) {
    return apply(std::make_shared<const OpType>(std::move(op)), std::move(in)).front();
  }
  // Names the layer that the next nodes belong to.
  void enter(std::string layer) { layer_ = std::move(layer); }

  ValueType type(Value value) const { return types_.at(value.id); }
  int64_t cols(Value value) const { return types_.at(value.id).cols; }
  size_t value_count() const { return types_.size(); }
  const std::vector<Node>& nodes() const { return nodes_; }
  const std::vector<Weight>& weights() const { return weights_; }
  std::vector<WeightSpec> weight_specs(bool trained) const;
  const Names& inputs() const { return inputs_; }
  const Names& outputs() const { return outputs_; }

 private:
  Value add_value(ValueType type);

  std::vector<ValueType> types_;
  std::vector<Node> nodes_;
  std::vector<Weight> weights_;
  Names weight_names_;
  Names inputs_;
  Names outputs_;
  std::string layer_;
};

}  // namespace stapes
