#include "tests/backend/op_case.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/half.h"
#include "tests/support/support.h"

namespace stapes::test {

Axis OpCase::axis(std::vector<int32_t> lengths) {
  const std::string name = "axis" + std::to_string(lengths_.size());
  lengths_[name] = std::move(lengths);
  return Axis::input(name);
}

std::vector<int32_t> OpCase::lengths(const Axis& axis) const {
  if (axis.is_fixed()) return {static_cast<int32_t>(axis.fixed_rows())};
  if (axis.is_input()) return lengths_.at(axis.name());
  std::vector<int32_t> result = lengths(*axis.parent());
  for (int32_t& length : result) length = axis.length_from(length);
  return result;
}

int64_t OpCase::rows(const Axis& axis) const {
  const std::vector<int32_t> parts = lengths(axis);
  return std::accumulate(parts.begin(), parts.end(), int64_t{0});
}

OpCase::Input& OpCase::add_input(const Axis& axis, int64_t cols, DType dtype) {
  const Value value = g.input(std::to_string(g.value_count()), {axis, cols, dtype});
  Input& input = inputs_.emplace_back(Input{value, {.dtype = dtype, .rows = rows(axis), .cols = cols}});
  input.bytes.resize(input.matrix.bytes());
  input.matrix.data = input.bytes.data();
  return input;
}

Value OpCase::random(const Axis& axis, int64_t cols, float deviation, DType dtype, int64_t group) {
  Input& input = add_input(axis, cols, dtype);
  const std::vector<float> values = random_normal(input.matrix.size(), input.value.id + 1, deviation);
  if (dtype != DType::i8) {
    for (int64_t i = 0; i < std::ssize(values); ++i) set_element(input.matrix, i / cols, i % cols, values[i]);
    return input.value;
  }
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    if (i % group == 0) input.scales.push_back(f32_to_f16(deviation * static_cast<float>(2 + i / group % 3) / 128));
    const float level = std::clamp(values[i] / f16_to_f32(input.scales.back()), -127.0F, 127.0F);
    static_cast<int8_t*>(input.matrix.data)[i] = static_cast<int8_t>(std::lround(level));
  }
  input.matrix.group = group;
  return input.value;
}

Value OpCase::weight(int64_t count, int64_t cols, DType dtype, int64_t group) {
  return random(Axis::fixed(count), cols, count == 1 ? 1 : 1 / std::sqrt(static_cast<float>(cols)), dtype, group);
}

Value OpCase::floats(const Axis& axis, int64_t cols, const std::vector<float>& values) {
  const Input& input = add_input(axis, cols, DType::f32);
  EXPECT_EQ(std::ssize(values), input.matrix.size());
  std::ranges::copy(values, input.matrix.f32());
  return input.value;
}

Value OpCase::integers(const Axis& axis, int64_t cols, const std::vector<int32_t>& values) {
  const Input& input = add_input(axis, cols, DType::i32);
  EXPECT_EQ(std::ssize(values), input.matrix.size());
  std::ranges::copy(values, input.matrix.i32());
  return input.value;
}

Value OpCase::frozen(Value input) {
  std::ranges::find(inputs_, input, &Input::value)->frozen = true;
  return input;
}

std::vector<Value> OpCase::f32_inputs() const {
  std::vector<Value> values;
  for (const Input& input : inputs_) {
    if (input.matrix.dtype == DType::f32 && !input.frozen) values.push_back(input.value);
  }
  return values;
}

std::span<float> OpCase::data(Value f32_input) {
  const Matrix& matrix = std::ranges::find(inputs_, f32_input, &Input::value)->matrix;
  return {matrix.f32(), static_cast<size_t>(matrix.size())};
}

OpCase::Results OpCase::run(Backend& backend, Precision precision, std::span<const Value> outputs) const {
  Graph graph = g;
  for (size_t i = 0; i < outputs.size(); ++i) graph.output(std::to_string(i), outputs[i]);
  Program program(backend, std::move(graph), precision);
  for (const auto& [name, parts] : lengths_) program.set_lengths(name, parts);

  // Each input has an allocation of its exact size, so that a sanitizer sees any read past its end.
  std::vector<Buffer> buffers;
  const auto upload = [&](const void* host, size_t bytes) {
    void* device = buffers.emplace_back(backend.allocate(bytes)).get();
    backend.upload(device, host, bytes);
    return device;
  };
  for (const Input& input : inputs_) {
    Matrix matrix = input.matrix;
    matrix.data = upload(input.bytes.data(), input.bytes.size());
    if (!input.scales.empty())
      matrix.scales = static_cast<uint16_t*>(upload(input.scales.data(), 2 * input.scales.size()));
    program.attach(std::to_string(input.value.id), matrix);
  }
  program.run();

  Results results;
  for (size_t i = 0; i < outputs.size(); ++i) {
    std::vector<std::byte> bytes = program.read<std::byte>(std::to_string(i));
    Matrix host = program.output(std::to_string(i));
    host.data = bytes.data();
    std::vector<float>& values = results.emplace_back(host.size());
    for (int64_t at = 0; at < host.size(); ++at) values[at] = element(host, at / host.cols, at % host.cols);
  }
  return results;
}

}  // namespace stapes::test
