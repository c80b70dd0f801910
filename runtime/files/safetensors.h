// The safetensors format: an 8-byte length, a JSON header of that length, then the tensors' bytes with no gaps.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "kernels/types.h"
#include "runtime/files/file.h"

namespace stapes {

using Metadata = std::map<std::string, std::string, std::less<>>;

// The format's names for our types: "F16".
std::string safetensors_name(DType dtype);
std::optional<DType> dtype_from_safetensors(std::string_view name);

// A clone made without Git LFS has a few lines of text in place of each file of weights.
void refuse_lfs_pointer(const MappedFile& file);

struct TensorLayout {
  std::string dtype;  // as the format spells it; it has types that the runtime does not
  std::vector<int64_t> shape;
};

struct StoredTensor : TensorLayout {
  std::string_view bytes;  // in the mapped file; another writer may not have aligned them
};

// A mapped file whose every size and offset has been checked.
class SafetensorsFile {
 public:
  // Parsed JSON takes many times its size in memory. A checkpoint of 100,000 tensors still fits.
  static constexpr uint64_t kMaxHeaderBytes = 16 << 20;

  explicit SafetensorsFile(const std::filesystem::path& path);

  const MappedFile& mapping() const { return file_; }
  const Metadata& metadata() const { return metadata_; }
  const std::map<std::string, StoredTensor, std::less<>>& tensors() const { return tensors_; }
  // Null if there is no such tensor.
  const StoredTensor* find(std::string_view name) const;

 private:
  MappedFile file_;
  Metadata metadata_;
  std::map<std::string, StoredTensor, std::less<>> tensors_;
};

// Writes tensors piece by piece and in any order, so that none has to be whole in memory.
class SafetensorsWriter {
 public:
  // A tensor starts at a multiple of the largest power of two, up to this, that divides its size.
  static constexpr uint64_t kAlignment = 256;

  SafetensorsWriter(const std::filesystem::path& path, const std::map<std::string, TensorLayout>& tensors,
                    Metadata metadata);

  // The next bytes of a tensor.
  void append(const std::string& name, std::string_view bytes);
  // Replaces a placeholder of the same length, for a value that is known only after the tensors.
  void amend(const std::string& key, std::string value);
  // Every tensor must be complete.
  void commit();

 private:
  struct Slot : TensorLayout {
    uint64_t size = 0;
    uint64_t offset = 0;
    uint64_t written = 0;
  };
  std::string header() const;

  AtomicFile file_;
  Metadata metadata_;
  std::map<std::string, Slot> slots_;
  uint64_t data_start_ = 0;
};

}  // namespace stapes
