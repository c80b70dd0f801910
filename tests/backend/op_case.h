// A small graph with seeded data, to run on any back end.
#pragma once

#include <deque>

#include "runtime/program.h"

namespace stapes::test {

class OpCase {
 public:
  using Results = std::vector<std::vector<float>>;

  Graph g;

  Axis axis(std::vector<int32_t> lengths);
  // Normal values, rounded to the type.
  Value random(const Axis& axis, int64_t cols, float deviation = 1, DType dtype = DType::f32, int64_t group = 32);
  Value weight(int64_t count, int64_t cols, DType dtype = DType::f32, int64_t group = 32);
  Value floats(const Axis& axis, int64_t cols, const std::vector<float>& values);
  Value integers(const Axis& axis, int64_t cols, const std::vector<int32_t>& values);
  // Leaves an input out of f32_inputs, so that no gradient is asked of it.
  Value frozen(Value input);

  // The values of `outputs`, converted to f32.
  Results run(Backend& backend, Precision precision, std::span<const Value> outputs) const;

  int64_t rows(const Axis& axis) const;
  std::vector<Value> f32_inputs() const;
  std::span<float> data(Value f32_input);

 private:
  struct Input {
    Value value;
    Matrix matrix;
    std::vector<std::byte> bytes;
    std::vector<uint16_t> scales;
    bool frozen = false;
  };

  Input& add_input(const Axis& axis, int64_t cols, DType dtype);
  std::vector<int32_t> lengths(const Axis& axis) const;

  std::map<std::string, std::vector<int32_t>> lengths_;
  std::deque<Input> inputs_;
};

}  // namespace stapes::test
