#include "runtime/op.h"

#include "runtime/error.h"

namespace stapes {

void Op::differentiate(Backward& /*backward*/) const {
  fail("{} has no gradient, so it cannot be trained through", name());
}

void Op::require(bool holds, std::string_view need) const {
  if (!holds) fail("{} needs {}", name(), need);
}

std::vector<ValueType> Op::product_result(const Fused& fused, std::span<const ValueType> in, ValueType result) const {
  require(in.size() == size_t{2} + fused.bias + fused.residual, "one input for each fused step");
  require(!fused.bias || in[2] == ValueType{Axis::fixed(1), result.cols}, "a bias as wide as its result");
  require(!fused.residual || in.back() == result, "a residual of its result's shape");
  return {std::move(result)};
}

}  // namespace stapes
