#include "data/feature_cache.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cassert>
#include <cmath>
#include <cstring>

#include "kernels/half.h"
#include "runtime/error.h"
#include "runtime/files/file.h"
#include "runtime/files/hasher.h"

namespace stapes {
namespace fs = std::filesystem;
namespace {

// An entry is this header, the values, then a checksum of both and of the file's name. Entries are never synced,
// so after a power cut the checksum is what finds the torn ones.
struct Header {
  int64_t frames = 0;
  int64_t width = 0;
  int64_t value_size = 0;
};

constexpr int64_t kFormatVersion = 1;
constexpr std::string_view kExtension = ".features";
constexpr float kLargestF16 = 65504;

// Small files take whole blocks.
uint64_t on_disk(uint64_t file_size) { return (file_size + 4095) / 4096 * 4096; }

uint64_t entry_size(uint64_t payload_size) { return sizeof(Header) + payload_size + Hasher::kHexDigits; }

std::string checksum(const fs::path& path, std::string_view header, std::string_view payload) {
  return Hasher().update(path.filename().native()).update(header).update(payload).hex();
}

// By a table, which is several times quicker than converting each value.
void widen(std::string_view halves, std::span<float> values) {
  static const std::vector<float> table = [] {
    std::vector<float> all(1 << 16);
    for (size_t bits = 0; bits < all.size(); ++bits) all[bits] = f16_to_f32(bits);
    return all;
  }();
  const float* value_of = table.data();
  for (size_t i = 0; i < values.size(); ++i) {
    uint16_t bits = 0;
    std::memcpy(&bits, &halves[i * sizeof bits], sizeof bits);
    values[i] = value_of[bits];
  }
}

std::optional<Features> parse_entry(const fs::path& path, std::string_view bytes) {
  if (bytes.size() < entry_size(0)) return std::nullopt;
  const std::string_view payload = bytes.substr(sizeof(Header), bytes.size() - entry_size(0));
  if (!bytes.ends_with(checksum(path, bytes.substr(0, sizeof(Header)), payload))) return std::nullopt;
  Header header;
  std::memcpy(&header, bytes.data(), sizeof header);

  const bool is_f32 = header.value_size == sizeof(float);
  const size_t count = payload.size() / (is_f32 ? sizeof(float) : sizeof(uint16_t));
  if (static_cast<uint64_t>(header.frames) * header.width != count) return std::nullopt;
  Features features{.frames = header.frames, .width = header.width, .values = std::vector<float>(count)};
  if (is_f32) {
    payload.copy(reinterpret_cast<char*>(features.values.data()), count * sizeof(float));
  } else {
    widen(payload, features.values);
  }
  return features;
}

// The modification time records the last use. The kernel's own stamp can lag the clock by some milliseconds.
void mark_used(const fs::path& path) {
  std::error_code ignored;
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
}

bool write_entry(const fs::path& path, const Header& header, std::string_view payload) {
  // What a killed run leaves under this name counts as an entry, and is evicted like one.
  const fs::path temporary = fs::path(path).replace_extension(fmt::format("{}{}", gettid(), kExtension));
  const std::string_view header_bytes = bytes_of(std::span(&header, 1));
  try {
    const Descriptor file(temporary, O_WRONLY | O_CREAT | O_TRUNC);
    file.write_at(0, header_bytes);
    file.write_at(sizeof header, payload);
    file.write_at(sizeof header + payload.size(), checksum(path, header_bytes, payload));
    mark_used(temporary);
    fs::rename(temporary, path);
    return true;
  } catch (const std::runtime_error&) {
    unlink(temporary.c_str());
    return false;
  }
}

}  // namespace

FeatureCache::FeatureCache(FeatureCacheOptions options)
    : options_(std::move(options)), opened_(fs::file_time_type::clock::now()) {
  if (options_.folder.empty()) options_.folder = cache_dir() / "features";
}

std::optional<Features> FeatureCache::find(std::string_view key) {
  const fs::path path = path_of(key);
  if (access(path.c_str(), R_OK) != 0) return std::nullopt;
  try {
    std::optional<Features> features = parse_entry(path, read_file(path));
    if (features) {
      mark_used(path);
    } else {
      unlink(path.c_str());
    }
    return features;
  } catch (const Error&) {
    return std::nullopt;  // Another process evicted it just now, or the disk failed.
  }
}

bool FeatureCache::store(std::string_view key, Features& features) {
  assert(features.frames * features.width == std::ssize(features.values));
  Header header{.frames = features.frames, .width = features.width, .value_size = sizeof(float)};
  std::string_view payload = bytes_of(std::span(features.values));

  std::vector<uint16_t> halves;
  const auto fits_f16 = [](float value) { return std::fabs(value) <= kLargestF16; };
  if (!options_.keep_f32 && std::ranges::all_of(features.values, fits_f16)) {
    halves.resize(features.values.size());
    std::ranges::transform(features.values, halves.begin(), [](float value) { return f32_to_f16(value); });
    header.value_size = sizeof(uint16_t);
    payload = bytes_of(std::span(halves));
    widen(payload, features.values);
  }
  return reserve(on_disk(entry_size(payload.size()))) && write_entry(path_of(key), header, payload);
}

uint64_t FeatureCache::entry_bytes(int64_t frames, int64_t width) const {
  return on_disk(entry_size(frames * width * (options_.keep_f32 ? sizeof(float) : sizeof(uint16_t))));
}

uint64_t FeatureCache::capacity_bytes() {
  const std::scoped_lock lock(mutex_);
  if (!bytes_since_survey_) survey();
  return capacity_bytes_;
}

fs::path FeatureCache::path_of(std::string_view key) const {
  return options_.folder /
         Hasher().field(kFormatVersion).field(int64_t{options_.keep_f32}).field(key).hex().append(kExtension);
}

void FeatureCache::survey() {
  evictable_.clear();
  used_bytes_ = 0;
  bytes_since_survey_ = 0;
  std::error_code error;
  fs::create_directories(options_.folder, error);
  for (fs::directory_iterator file(options_.folder, error); file != fs::directory_iterator(); file.increment(error)) {
    std::error_code gone;
    const uint64_t size = file->file_size(gone);
    if (gone || file->path().extension() != kExtension) continue;
    used_bytes_ += on_disk(size);
    const fs::file_time_type used = file->last_write_time(gone);
    if (!gone && used < opened_) evictable_.push_back({.used = used, .path = file->path(), .bytes = on_disk(size)});
  }
  std::ranges::sort(evictable_, std::greater{}, &OldEntry::used);

  const uint64_t available = fs::space(options_.folder, error).available;
  const uint64_t room = error ? 0 : used_bytes_ + available;
  capacity_bytes_ = std::min(options_.max_bytes, room - std::min(room, options_.spare_disk_bytes));
}

bool FeatureCache::reserve(uint64_t bytes) {
  const std::scoped_lock lock(mutex_);
  // Counting again now and then keeps another process's entries from overshooting the bound by more than this.
  if (!bytes_since_survey_ || *bytes_since_survey_ > capacity_bytes_ / 16) survey();
  if (bytes > capacity_bytes_) return false;

  while (used_bytes_ + bytes > capacity_bytes_) {
    if (evictable_.empty()) return false;
    const OldEntry oldest = std::move(evictable_.back());
    evictable_.pop_back();
    std::error_code error;
    if (fs::last_write_time(oldest.path, error) >= opened_) continue;
    if (fs::remove(oldest.path, error)) used_bytes_ -= oldest.bytes;
  }
  used_bytes_ += bytes;
  *bytes_since_survey_ += bytes;
  return true;
}

}  // namespace stapes
