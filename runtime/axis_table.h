// The lengths of a program's axes for one run.
#pragma once

#include <map>

#include "runtime/axis.h"
#include "runtime/tensor.h"

namespace stapes {

class AxisTable {
 public:
  // Gives the index by which the other calls know this axis.
  size_t use(const Axis& axis);
  // A derived axis may be given its lengths too, and then its parent needs none. An axis that is not in use is ignored.
  void set_lengths(std::string_view name, std::span<const int32_t> lengths);

  // Works out the offsets of every axis in use. True if one of them has outgrown its capacity, which is then raised.
  bool resolve();

  int64_t rows(size_t axis) const { return offsets_[entries_[axis].start + entries_[axis].lengths.size()]; }
  int64_t capacity(size_t axis) const { return entries_[axis].capacity; }
  // The offsets of all axes, to be copied to the device in one piece.
  std::span<const int32_t> offsets() const { return offsets_; }
  size_t offsets_capacity() const { return offsets_capacity_; }
  // Sets a tensor's rows and segments, given where that copy is.
  void shape(Tensor& tensor, size_t axis, const int32_t* device_offsets) const;

 private:
  static constexpr size_t kNoParent = SIZE_MAX;
  struct Entry {
    Axis axis;
    size_t parent = kNoParent;
    bool used = false;
    bool given = false;
    bool known = false;
    std::vector<int32_t> lengths;
    size_t start = 0;  // in offsets_
    int32_t longest = 0;
    int64_t capacity = 0;
  };

  size_t add(const Axis& axis);
  void derive_lengths(Entry& entry);

  std::vector<Entry> entries_;  // parents before their children
  std::map<std::string, size_t, std::less<>> index_;
  std::vector<int32_t> offsets_;
  size_t offsets_capacity_ = 0;
};

}  // namespace stapes
