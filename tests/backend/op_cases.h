// The calls on which every back end is checked. Adding an op means adding its cases here.
#pragma once

#include <ostream>

#include "tests/backend/op_case.h"

namespace stapes::test {

struct NamedCase {
  enum class Gradient : uint8_t { none, checked };

  std::string name;
  Gradient gradient = Gradient::none;
  bool has_products = false;  // so its result depends on the precision
  std::function<std::vector<Value>(OpCase&)> build;

  friend std::ostream& operator<<(std::ostream& out, const NamedCase& named) { return out << named.name; }
};

std::vector<NamedCase> op_cases();

}  // namespace stapes::test
