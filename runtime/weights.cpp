#include "runtime/weights.h"

#include "runtime/error.h"

namespace stapes {

void Weights::share(Backend& backend, const std::string& name, const Matrix& host) {
  const auto place = [&](const void* data, size_t bytes) {
    return buffers_.emplace_back(backend.share(data, bytes)).get();
  };
  Matrix matrix = host;
  matrix.data = place(host.data, host.bytes());
  if (host.scales) {
    matrix.scales = static_cast<const uint16_t*>(place(host.scales, host.size() / host.group * sizeof(uint16_t)));
  }
  add(name, matrix);
}

const Matrix& Weights::at(std::string_view name) const {
  const auto found = matrices_.find(name);
  if (found == matrices_.end()) fail("the weight {} is not loaded", name);
  return found->second;
}

}  // namespace stapes
