#include "runtime/axis_table.h"

#include <algorithm>
#include <limits>

#include "runtime/error.h"

namespace stapes {
namespace {

// Room to grow, so that batches of rising size plan the arena a few times and not once each.
int64_t with_headroom(int64_t rows) { return rows + rows / 8 + 16; }

}  // namespace

size_t AxisTable::add(const Axis& axis) {
  if (const auto found = index_.find(axis.name()); found != index_.end()) return found->second;
  Entry entry{.axis = axis, .parent = axis.parent() ? add(*axis.parent()) : kNoParent};
  if (axis.is_fixed()) {
    entry.given = true;
    entry.lengths = {static_cast<int32_t>(axis.fixed_rows())};
    entry.capacity = axis.fixed_rows();
  }
  entries_.push_back(std::move(entry));
  return index_[axis.name()] = entries_.size() - 1;
}

size_t AxisTable::use(const Axis& axis) {
  const size_t index = add(axis);
  entries_[index].used = true;
  return index;
}

void AxisTable::set_lengths(std::string_view name, std::span<const int32_t> lengths) {
  const auto found = index_.find(name);
  if (found == index_.end()) return;
  entries_[found->second].lengths.assign(lengths.begin(), lengths.end());
  entries_[found->second].given = true;
}

void AxisTable::derive_lengths(Entry& entry) {
  entry.known = entry.given || (entry.parent != kNoParent && entries_[entry.parent].known);
  if (entry.given || !entry.known) return;
  entry.lengths = entries_[entry.parent].lengths;
  for (int32_t& length : entry.lengths) length = entry.axis.length_from(length);
}

bool AxisTable::resolve() {
  bool grown = false;
  offsets_.clear();
  for (Entry& entry : entries_) {
    derive_lengths(entry);
    if (!entry.used) continue;
    if (!entry.known) fail("no lengths were given for the axis {}", entry.axis.name());

    entry.start = offsets_.size();
    entry.longest = 0;
    int64_t rows = 0;
    offsets_.push_back(0);
    for (const int32_t length : entry.lengths) {
      rows += length;
      if (rows > std::numeric_limits<int32_t>::max())
        fail("a batch has over 2^31 {}; lower --batch", entry.axis.name());
      offsets_.push_back(static_cast<int32_t>(rows));
      entry.longest = std::max(entry.longest, length);
    }
    if (rows > entry.capacity) {
      entry.capacity = with_headroom(rows);
      grown = true;
    }
  }
  if (offsets_.size() > offsets_capacity_) {
    offsets_capacity_ = 2 * offsets_.size();
    grown = true;
  }
  return grown;
}

void AxisTable::shape(Tensor& tensor, size_t axis, const int32_t* device_offsets) const {
  const Entry& entry = entries_[axis];
  tensor.rows = rows(axis);
  tensor.segments = {device_offsets + entry.start, static_cast<int32_t>(entry.lengths.size()), entry.longest};
  tensor.host_offsets = offsets().subspan(entry.start, entry.lengths.size() + 1);
}

}  // namespace stapes
