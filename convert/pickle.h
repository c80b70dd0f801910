// Python's pickle format, read as data. A call is recorded, never made, and nothing is imported.
#pragma once

#include <deque>
#include <span>
#include <vector>

#include "convert/byte_reader.h"

namespace stapes {

class Pickle {
 public:
  enum class Kind : uint8_t {
    other,       // None, a float or an integer past 64 bits: nothing that a checkpoint's structure depends on
    integer,     // number
    string,      // text
    sequence,    // items
    dictionary,  // items: key, value, key, value...
    global,      // text: "module.name"
    call,        // text: the callee; arguments; items: what was then put in the result, as in a dictionary
    reference,   // arguments: the persistent id of data that is outside the pickle
  };

  // Objects may be shared, and may even contain themselves.
  struct Object {
    Kind kind = Kind::other;
    int64_t number = 0;
    std::string_view text;
    const Object* arguments = nullptr;
    std::vector<const Object*> items;
  };

  // Bounds the memory that a hostile file can claim. A tensor takes about 30 instructions.
  static constexpr size_t kMaxInstructions = 1 << 21;

  // Reads one pickle and leaves the reader after it. A global that is not in `allowed` is an Error. The result points
  // into both.
  Pickle(ByteReader& reader, std::span<const std::string_view> allowed);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const Object& root() const { return *root_; }

 private:
  std::deque<Object> objects_;  // flat, so that no depth of nesting makes destruction recurse
  const Object* root_;
};

}  // namespace stapes
