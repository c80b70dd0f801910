// The CUDA back end on a real card, loaded as the program loads it. With STAPES_REQUIRE_GPU set, having none is a
// failure.
#include <algorithm>
#include <cstdlib>

#include "runtime/devices.h"
#include "tests/backend/test_backend.h"

namespace stapes::test {

std::unique_ptr<Backend> make_test_backend() {
  static const bool has_gpu = std::ranges::any_of(
      list_devices(), [](const DeviceInfo& device) { return device.usable && device.name != "cpu"; });
  return has_gpu || std::getenv("STAPES_REQUIRE_GPU") ? open_device({.device = "cuda"}) : nullptr;
}

}  // namespace stapes::test
