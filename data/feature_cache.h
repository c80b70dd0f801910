// A frozen encoder's outputs, kept on disk between epochs and between runs.
#pragma once

#include <cstdint>
#include <filesystem>
#include <mutex>
#include <optional>
#include <string_view>
#include <vector>

namespace stapes {

struct Features {
  int64_t frames = 0;
  int64_t width = 0;
  std::vector<float> values;  // [frames, width]
};

struct FeatureCacheOptions {
  std::filesystem::path folder;  // cache_dir()/features if empty.
  uint64_t max_bytes = uint64_t{50} << 30;
  uint64_t spare_disk_bytes = uint64_t{2} << 30;  // Left free on the disk, for checkpoints.
  bool keep_f32 = false;
};

// Threads may share one cache, and processes one folder. Trouble with the disk is never an error: it costs a miss.
// A key is any string that changes whenever the features would: a hash of the clip, the encoder and the settings.
class FeatureCache {
 public:
  explicit FeatureCache(FeatureCacheOptions options = {});

  std::optional<Features> find(std::string_view key);

  // Rounds `features` in place to exactly what find() gives, and then keeps them if there is room. Returns whether
  // it did. An entry with a value beyond f16's range stays f32.
  bool store(std::string_view key, Features& features);

  const std::filesystem::path& folder() const { return options_.folder; }
  // The disk that an entry takes, for estimates.
  uint64_t entry_bytes(int64_t frames, int64_t width) const;
  // The most that the folder may hold: max_bytes, or less on a disk that is nearly full.
  uint64_t capacity_bytes();

 private:
  struct OldEntry {
    std::filesystem::file_time_type used;
    std::filesystem::path path;
    uint64_t bytes = 0;
  };

  std::filesystem::path path_of(std::string_view key) const;
  void survey();
  bool reserve(uint64_t bytes);

  FeatureCacheOptions options_;
  std::filesystem::file_time_type opened_;  // An entry used since then belongs to a live run, and is not evicted.
  std::mutex mutex_;
  std::vector<OldEntry> evictable_;  // The least recently used is last.
  uint64_t capacity_bytes_ = 0;
  uint64_t used_bytes_ = 0;
  std::optional<uint64_t> bytes_since_survey_;
};

}  // namespace stapes
