#include "runtime/files/hasher.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <new>

namespace stapes {

void Hasher::Free::operator()(XXH3_state_s* state) const { XXH3_freeState(state); }

Hasher::Hasher() : state_(XXH3_createState()) {
  if (!state_) throw std::bad_alloc();
  XXH3_128bits_reset(state_.get());
}

Hasher& Hasher::update(std::string_view bytes) {
  XXH3_128bits_update(state_.get(), bytes.data(), bytes.size());
  return *this;
}

Hasher& Hasher::field(std::string_view bytes) { return field(static_cast<int64_t>(bytes.size())).update(bytes); }

Hasher& Hasher::field(int64_t number) { return update({reinterpret_cast<const char*>(&number), sizeof number}); }

std::string Hasher::hex() const {
  const XXH128_hash_t hash = XXH3_128bits_digest(state_.get());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace stapes
