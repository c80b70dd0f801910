#include "data/npy.h"

#include <cassert>
#include <functional>
#include <numeric>

#include "runtime/error.h"
#include "runtime/files/file.h"

namespace stapes {

void write_npy(const std::filesystem::path& path, std::span<const int64_t> shape, std::span<const float> values) {
  assert(std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies{}) == std::ssize(values));
  constexpr std::string_view kMagicAndVersion("\x93NUMPY\x01\x00", 8);
  constexpr size_t kAlignment = 64;

  std::string header = "{'descr': '<f4', 'fortran_order': False, 'shape': (";
  for (const int64_t extent : shape) header += fmt::format("{}, ", extent);
  header += ")}";
  const size_t unpadded = kMagicAndVersion.size() + sizeof(uint16_t) + header.size() + 1;
  header.append((kAlignment - unpadded % kAlignment) % kAlignment, ' ').push_back('\n');
  const auto header_size = static_cast<uint16_t>(header.size());

  AtomicFile file(path);
  file.write(kMagicAndVersion);
  file.write(bytes_of(std::span(&header_size, 1)));
  file.write(header);
  file.write(bytes_of(values));
  file.commit();
}

}  // namespace stapes
