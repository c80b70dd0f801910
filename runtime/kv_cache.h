// The keys and values of every sequence being decoded.
//
// A page holds one position, in every layer, and a sequence is a list of page numbers, or slots. With pages that small,
// beams share any prefix without copying a part-filled page, and encoder frames live in the same pool as tokens.
#pragma once

#include <vector>

#include "runtime/backend.h"

namespace stapes {

class KvCache {
 public:
  // width counts the keys and the values of one position in one layer.
  KvCache(Backend& backend, int layers, int64_t width, DType dtype);

  // Makes sure that `count` slots are free, growing the pool if it must. Slots in use keep their contents.
  void reserve(int64_t count);
  // Appends `count` free slots to a list, and takes them back.
  void take(int64_t count, std::vector<int32_t>& slots);
  void release(std::span<const int32_t> slots);

  // [capacity, width]. Growing the pool moves it.
  Matrix layer(int index) const { return {layers_[index].get(), dtype_, capacity_, width_}; }
  int64_t capacity() const { return capacity_; }
  int64_t used() const { return capacity_ - static_cast<int64_t>(free_.size()); }

 private:
  Backend& backend_;
  int64_t width_;
  DType dtype_;
  int64_t capacity_ = 0;
  std::vector<Buffer> layers_;
  std::vector<int32_t> free_;  // a heap, lowest first, so that a sequence's slots tend to be neighbours in memory
};

}  // namespace stapes
