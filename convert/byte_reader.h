// A cursor over the bytes of a file that cannot step outside them.
#pragma once

#include <string_view>

#include "runtime/error.h"

namespace stapes {

class ByteReader {
 public:
  // `origin` names the file in messages.
  ByteReader(std::string_view bytes, std::string_view origin) : rest_(bytes), origin_(origin) {}

  std::string_view origin() const { return origin_; }
  std::string_view rest() const { return rest_; }

  std::string_view take(uint64_t count) {
    if (count > rest_.size()) fail("{}: is cut short or damaged; copy or download it again", origin_);
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  ByteReader& skip(uint64_t count) {
    take(count);
    return *this;
  }

  // Up to the next newline, which is dropped.
  std::string_view line() {
    const std::string_view text = take(rest_.find('\n'));
    skip(1);
    return text;
  }

  // Little-endian.
  template <class Integer>
  Integer read() {
    Integer value;
    take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

 private:
  std::string_view rest_;
  std::string_view origin_;
};

}  // namespace stapes
