#include "runtime/files/safetensors.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cassert>
#include <cstring>
#include <nlohmann/json.hpp>
#include <numeric>

#include "runtime/error.h"
#include "runtime/files/json.h"

namespace stapes {
namespace {

using nlohmann::json;

static_assert(std::endian::native == std::endian::little, "tensors are used in place, and are little-endian");

constexpr size_t kLengthBytes = sizeof(uint64_t);
constexpr const char* kMetadataKey = "__metadata__";

struct ElementType {
  std::string_view name;
  uint64_t bytes;
  std::optional<DType> dtype = std::nullopt;
};

constexpr auto kElementTypes = std::to_array<ElementType>({
    {"F32", 4, DType::f32},
    {"F16", 2, DType::f16},
    {"BF16", 2, DType::bf16},
    {"I8", 1, DType::i8},
    {"I32", 4, DType::i32},
    {"F64", 8},
    {"I64", 8},
    {"U64", 8},
    {"U32", 4},
    {"I16", 2},
    {"U16", 2},
    {"U8", 1},
    {"BOOL", 1},
    {"F8_E4M3", 1},
    {"F8_E5M2", 1},
});

const ElementType* find_type(std::string_view name) {
  const auto type = std::ranges::find(kElementTypes, name, &ElementType::name);
  return type == kElementTypes.end() ? nullptr : &*type;
}

// Nothing if the type is unknown or the size overflows.
std::optional<uint64_t> size_in_bytes(const TensorLayout& layout) {
  const ElementType* type = find_type(layout.dtype);
  if (type == nullptr) return std::nullopt;
  uint64_t size = type->bytes;
  for (const int64_t extent : layout.shape) {
    if (__builtin_mul_overflow(size, extent, &size)) return std::nullopt;
  }
  return size;
}

bool is_list_of_sizes(const json& list) {
  const auto is_size = [](const json& item) { return item.is_number_unsigned() && item.get<int64_t>() >= 0; };
  return list.is_array() && std::all_of(list.begin(), list.end(), is_size);
}

std::string_view header_of(std::string_view bytes, const std::string& path) {
  if (bytes.size() <= kLengthBytes)
    fail("{}: is cut short: {} bytes cannot hold a safetensors header", path, bytes.size());
  if (bytes[kLengthBytes] != '{') fail("{}: is not a safetensors file: it does not start with a JSON header", path);
  uint64_t length = 0;
  std::memcpy(&length, bytes.data(), kLengthBytes);
  if (length > SafetensorsFile::kMaxHeaderBytes) {
    fail("{}: its header claims {} bytes, over the limit of {}", path, length, SafetensorsFile::kMaxHeaderBytes);
  }
  if (length > bytes.size() - kLengthBytes) {
    fail("{}: is cut short: {} bytes, but its header alone takes {}; copy or download it again", path, bytes.size(),
         kLengthBytes + length);
  }
  return bytes.substr(kLengthBytes, length);
}

StoredTensor parse_tensor(const std::string& name, json& entry, std::string_view data, const std::string& path) {
  if (!entry.is_object() || !entry["dtype"].is_string() || !is_list_of_sizes(entry["shape"]) ||
      !is_list_of_sizes(entry["data_offsets"]) || entry["data_offsets"].size() != 2) {
    fail("{}: the header's entry for {} needs a dtype, a shape and two data_offsets", path, name);
  }
  const TensorLayout layout{entry["dtype"], entry["shape"]};
  const uint64_t begin = entry["data_offsets"][0];
  const uint64_t end = entry["data_offsets"][1];
  if (find_type(layout.dtype) == nullptr) fail("{}: {} has the unknown type {}", path, name, layout.dtype);
  if (begin > end || size_in_bytes(layout) != end - begin) {
    fail("{}: {} is {} {}, which does not match its offsets {} to {}", path, name, layout.dtype, layout.shape, begin,
         end);
  }
  if (end > data.size()) {
    fail("{}: is cut short: {} ends {} bytes past the end of the file; copy or download it again", path, name,
         end - data.size());
  }
  return {layout, data.substr(begin, end - begin)};
}

void check_tiling(const SafetensorsFile& file, std::string_view data, const std::string& path) {
  std::vector<std::tuple<const char*, size_t, std::string_view>> extents;
  for (const auto& [name, tensor] : file.tensors())
    extents.emplace_back(tensor.bytes.data(), tensor.bytes.size(), name);
  std::ranges::sort(extents);
  const char* next = data.data();
  for (const auto& [begin, size, name] : extents) {
    if (begin < next) fail("{}: {} overlaps another tensor; the file is damaged", path, name);
    if (begin > next) fail("{}: {} bytes before {} belong to no tensor; the file is damaged", path, begin - next, name);
    next += size;
  }
  const size_t spare = data.size() - (next - data.data());
  if (spare > 0) fail("{}: its last {} bytes belong to no tensor; the file is damaged", path, spare);
}

}  // namespace

std::string safetensors_name(DType dtype) {
  return std::string(std::ranges::find(kElementTypes, dtype, &ElementType::dtype)->name);
}

std::optional<DType> dtype_from_safetensors(std::string_view name) {
  const ElementType* type = find_type(name);
  return type ? type->dtype : std::nullopt;
}

void refuse_lfs_pointer(const MappedFile& file) {
  if (file.bytes().starts_with("version https://git-lfs")) {
    fail("{}: is a Git LFS pointer, not the file itself; run `git lfs pull` in its folder", file.path().string());
  }
}

SafetensorsFile::SafetensorsFile(const std::filesystem::path& path) : file_(path) {
  refuse_lfs_pointer(file_);
  const std::string_view text = header_of(file_.bytes(), path);
  const std::string_view data = file_.bytes().substr(kLengthBytes + text.size());
  json header = parse_json_object(text, path.native());
  for (const auto& [key, value] : header[kMetadataKey].items()) {
    if (!value.is_string()) fail("{}: metadata {} is {}, expected a string", path.string(), key, value.type_name());
    metadata_[key] = value;
  }
  header.erase(kMetadataKey);
  for (const auto& [name, entry] : header.items()) tensors_[name] = parse_tensor(name, entry, data, path);
  check_tiling(*this, data, path);
}

const StoredTensor* SafetensorsFile::find(std::string_view name) const {
  const auto found = tensors_.find(name);
  return found == tensors_.end() ? nullptr : &found->second;
}

SafetensorsWriter::SafetensorsWriter(const std::filesystem::path& path,
                                     const std::map<std::string, TensorLayout>& tensors, Metadata metadata)
    : file_(path), metadata_(std::move(metadata)) {
  for (const auto& [name, layout] : tensors) slots_[name] = {layout, size_in_bytes(layout).value()};
  // The format allows no padding between tensors, so the roundest sizes go first.
  uint64_t offset = 0;
  for (uint64_t alignment = kAlignment; alignment > 0; alignment /= 2) {
    for (auto& [name, slot] : slots_) {
      if (std::gcd(slot.size, kAlignment) != alignment) continue;
      slot.offset = offset;
      offset += slot.size;
    }
  }
  data_start_ = header().size();
  if (data_start_ > SafetensorsFile::kMaxHeaderBytes) {
    fail("{}: its header would take {} bytes, over the limit of {}", path.string(), data_start_,
         SafetensorsFile::kMaxHeaderBytes);
  }
  file_.reserve(data_start_ + offset);
}

void SafetensorsWriter::append(const std::string& name, std::string_view bytes) {
  Slot& slot = slots_.at(name);
  assert(bytes.size() <= slot.size - slot.written);
  file_.write_at(data_start_ + slot.offset + slot.written, bytes);
  slot.written += bytes.size();
}

void SafetensorsWriter::amend(const std::string& key, std::string value) { metadata_.at(key) = std::move(value); }

void SafetensorsWriter::commit() {
  assert(std::ranges::all_of(slots_, [](const auto& entry) { return entry.second.written == entry.second.size; }));
  const std::string bytes = header();
  assert(bytes.size() == data_start_);
  file_.write_at(0, bytes);
  file_.commit();
}

std::string SafetensorsWriter::header() const {
  json entries = json::object();
  for (const auto& [key, value] : metadata_) entries[kMetadataKey][key] = value;
  for (const auto& [name, slot] : slots_) {
    entries[name] = {
        {"dtype", slot.dtype}, {"shape", slot.shape}, {"data_offsets", {slot.offset, slot.offset + slot.size}}};
  }
  // A path in the metadata need not be UTF-8.
  std::string bytes = std::string(kLengthBytes, '\0') + entries.dump(-1, ' ', false, json::error_handler_t::replace);
  bytes.resize((bytes.size() + kAlignment - 1) / kAlignment * kAlignment, ' ');
  const uint64_t length = bytes.size() - kLengthBytes;
  std::memcpy(bytes.data(), &length, kLengthBytes);
  return bytes;
}

}  // namespace stapes
