#include "runtime/axis.h"

#include <fmt/core.h>

#include <cassert>

namespace stapes {

Axis Axis::input(std::string name) { return Axis({.kind = Kind::input, .name = std::move(name)}); }

Axis Axis::fixed(int64_t rows) { return Axis({.kind = Kind::fixed, .name = std::to_string(rows), .size = rows}); }

Axis Axis::windows(int32_t size, int32_t stride) const {
  return derive(Kind::windows, fmt::format("windows({},{})", size, stride), size, stride);
}

Axis Axis::groups(int32_t size) const { return derive(Kind::groups, fmt::format("groups({})", size), size, size); }

Axis Axis::each(int32_t count) const {
  const Axis& segments = rule_->kind == Kind::each ? *parent() : *this;
  return segments.derive(Kind::each, count == 1 ? "per_segment" : fmt::format("each({})", count), count, 0);
}

Axis Axis::derive(Kind kind, const std::string& suffix, int32_t size, int32_t stride) const {
  return Axis({kind, name() + "." + suffix, std::make_shared<const Axis>(*this), size, stride});
}

int32_t Axis::length_from(int32_t parent_length) const {
  assert(parent());
  const int64_t size = rule_->size;
  if (rule_->kind == Kind::each) return static_cast<int32_t>(size);
  if (rule_->kind == Kind::groups) return static_cast<int32_t>((parent_length + size - 1) / size);
  return parent_length < size ? 0 : static_cast<int32_t>((parent_length - size) / rule_->stride + 1);
}

}  // namespace stapes
