// 128-bit xxHash, for cache keys and identities. It guards against accidents, not against forgery.
#pragma once

#include <memory>
#include <string>
#include <string_view>

struct XXH3_state_s;

namespace stapes {

class Hasher {
 public:
  static constexpr size_t kHexDigits = 32;

  Hasher();

  // More of one stream: how the bytes are split between calls makes no difference.
  Hasher& update(std::string_view bytes);
  // One of several values, with its length, so that ("ab", "c") differs from ("a", "bc").
  Hasher& field(std::string_view bytes);
  Hasher& field(int64_t number);

  // The hash of everything so far.
  std::string hex() const;

 private:
  struct Free {
    void operator()(XXH3_state_s* state) const;
  };
  std::unique_ptr<XXH3_state_s, Free> state_;
};

}  // namespace stapes
