#include "data/audio_container.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>

namespace stapes {
namespace {

// Writers that cannot seek claim about 2 or 4 GiB. GStreamer's figure is the lowest.
constexpr uint64_t kPlaceholderSize = 0x7FFF0000;

std::string_view slice(std::string_view bytes, size_t at, size_t size) {
  return bytes.substr(std::min(at, bytes.size()), size);
}

uint64_t to_integer(std::string_view bytes, std::endian order, int bits_per_byte = 8) {
  uint64_t value = 0;
  for (size_t i = 0; i < bytes.size(); ++i) {
    const unsigned char byte = bytes[order == std::endian::big ? i : bytes.size() - 1 - i];
    value = (value << bits_per_byte) | byte;
  }
  return value;
}

// Taggers append these without counting them in the header. Anything else after a WAV's stated end is samples.
bool starts_with_metadata(std::string_view bytes, std::endian order) {
  if (bytes.starts_with("ID3") || bytes.starts_with("TAG") || bytes.starts_with("APETAGEX")) return true;
  const uint64_t chunk_size = to_integer(slice(bytes, 4, 4), order);
  return 8 + chunk_size <= bytes.size() &&
         std::ranges::all_of(bytes.substr(0, 4), [](char c) { return c >= ' ' && c <= '~'; });
}

// WAV and AIFF are both lists of chunks, each a name, a size, and contents padded to an even length.
ContainerFacts inspect_chunks(std::string_view bytes, std::endian order, std::string_view samples_chunk) {
  const uint64_t stated_end = 8 + to_integer(slice(bytes, 4, 4), order);
  std::optional<uint64_t> rf64_size;
  for (uint64_t at = 12; at + 8 <= bytes.size();) {
    const std::string_view name = bytes.substr(at, 4);
    const uint64_t size = to_integer(bytes.substr(at + 4, 4), order);
    const uint64_t available = bytes.size() - (at + 8);
    const uint64_t next = at + 8 + size + size % 2;
    if (name == "ds64") rf64_size = to_integer(slice(bytes, at + 16, 8), order);
    if (name == samples_chunk) {
      if (rf64_size) return {.is_cut_short = *rf64_size > available};
      if (size > available) return {.is_cut_short = size < kPlaceholderSize};
      const bool is_stale =
          next < bytes.size() && (size == 0 || stated_end <= next) && !starts_with_metadata(bytes.substr(next), order);
      if (name != "data" || !is_stale) return {};
      return {.patch_at = at + 4, .patch = "\xFF\xFF\xFF\xFF"};  // The largest size means the rest of the file.
    }
    at = next;
  }
  return {.is_cut_short = stated_end > bytes.size()};
}

// A stream recording may stop after any whole page, so only a part of a page shows damage.
ContainerFacts inspect_ogg(std::string_view bytes) {
  constexpr size_t kHeaderSize = 27;  // Its last byte counts the segment sizes that follow.
  const size_t last = bytes.rfind(std::string_view("OggS\0", 5));
  if (last == std::string_view::npos || bytes.size() - last < kHeaderSize) return {.is_cut_short = true};
  const unsigned char n_segments = bytes[last + kHeaderSize - 1];
  size_t end = last + kHeaderSize + n_segments;
  for (const unsigned char size : slice(bytes, last + kHeaderSize, n_segments)) end += size;
  return {.is_cut_short = end > bytes.size()};
}

// libsndfile refuses a header that says 12 or 20 bits, though it scales each frame by the frame's own depth.
ContainerFacts inspect_flac(std::string_view bytes) {
  constexpr size_t kDepthAt = 20;  // Bits 4 to 8 of these two bytes hold the depth less one.
  const uint64_t field = to_integer(slice(bytes, kDepthAt, 2), std::endian::big);
  const uint64_t depth = ((field >> 4) & 31) + 1;
  if (depth != 12 && depth != 20) return {};
  const uint64_t widened = field + (4 << 4);
  return {.patch_at = kDepthAt, .patch = {static_cast<char>(widened >> 8), static_cast<char>(widened)}};
}

ContainerFacts inspect_mp3(std::string_view bytes) {
  const size_t tag_size = bytes.starts_with("ID3") ? 10 + to_integer(slice(bytes, 6, 4), std::endian::big, 7) : 0;
  const std::string_view first_frame = slice(bytes, tag_size, 48);
  return {.states_length =
              first_frame.find("Xing") != std::string_view::npos || first_frame.find("Info") != std::string_view::npos};
}

}  // namespace

ContainerFacts inspect_container(std::string_view bytes) {
  const std::string_view magic = bytes.substr(0, 4);
  if (magic == "RIFF" || magic == "RF64") return inspect_chunks(bytes, std::endian::little, "data");
  if (magic == "RIFX") return inspect_chunks(bytes, std::endian::big, "data");
  if (magic == "FORM") return inspect_chunks(bytes, std::endian::big, "SSND");
  if (magic == "fLaC") return inspect_flac(bytes);
  if (magic == "OggS") return inspect_ogg(bytes);
  if (magic.starts_with("ID3") || magic.starts_with('\xFF')) return inspect_mp3(bytes);
  return {};
}

}  // namespace stapes
