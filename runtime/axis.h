// A symbolic row count. At run time an axis is a list of segment lengths, one for each clip or sequence in the batch.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace stapes {

class Axis {
 public:
  // Lengths that the caller gives for each run.
  static Axis input(std::string name);
  // One segment of a known length: the rows of a weight.
  static Axis fixed(int64_t rows);

  // The places where a window fits whole, in each segment.
  Axis windows(int32_t size, int32_t stride) const;
  // Each segment in groups of `size` rows; the last group may be short.
  Axis groups(int32_t size) const;
  // `count` rows in every segment. It keeps only the segments of this axis, so a.each(n).each(m) is a.each(m).
  Axis each(int32_t count) const;
  Axis per_segment() const { return each(1); }

  // Spells out how the axis is derived, so equal names mean equal lengths.
  const std::string& name() const { return rule_->name; }
  bool operator==(const Axis& other) const { return name() == other.name(); }

  bool is_input() const { return rule_->kind == Kind::input; }
  bool is_fixed() const { return rule_->kind == Kind::fixed; }
  int64_t fixed_rows() const { return rule_->size; }
  // The axis that this one is derived from, or null.
  const Axis* parent() const { return rule_->parent.get(); }
  // The length of a segment whose length on the parent axis is given.
  int32_t length_from(int32_t parent_length) const;

 private:
  enum class Kind : uint8_t { input, fixed, windows, groups, each };
  struct Rule {
    Kind kind;
    std::string name;
    std::shared_ptr<const Axis> parent;
    int64_t size = 0;
    int32_t stride = 0;
  };

  explicit Axis(Rule rule) : rule_(std::make_shared<const Rule>(std::move(rule))) {}
  Axis derive(Kind kind, const std::string& suffix, int32_t size, int32_t stride) const;

  std::shared_ptr<const Rule> rule_;
};

}  // namespace stapes
