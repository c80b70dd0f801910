// Sums kept in independent lanes, which the compiler may put in vectors without reordering any addition.
#pragma once

#include <array>

namespace stapes {

template <class Term>
auto sum_of(int count, const Term& term) {
  constexpr int kLanes = 8;
  std::array<decltype(term(0)), kLanes> sums{};
  int i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    for (int lane = 0; lane < kLanes; ++lane) sums[lane] += term(i + lane);
  }
  for (; i < count; ++i) sums[0] += term(i);
  return ((sums[0] + sums[4]) + (sums[1] + sums[5])) + ((sums[2] + sums[6]) + (sums[3] + sums[7]));
}

template <class T>
T dot(const T* a, const T* b, int count) {
  return sum_of(count, [&](int i) { return a[i] * b[i]; });
}

}  // namespace stapes
