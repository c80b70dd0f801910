#include "runtime/files/model_file.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <nlohmann/json.hpp>

#include "runtime/error.h"
#include "runtime/files/json.h"
#include "runtime/tensor.h"

namespace stapes {
namespace fs = std::filesystem;
namespace {

constexpr const char* kVersionKey = "stapes_format";
constexpr const char* kKindKey = "kind";
constexpr std::string_view kAssetPrefix = "assets/";
constexpr std::string_view kScalesPrefix = "scales/";
constexpr std::array<std::string_view, 3> kKindNames = {"model", "adapter", "checkpoint"};

std::string asset_name(const std::string& name) { return std::string(kAssetPrefix) + name; }
std::string scales_name(const std::string& name) { return std::string(kScalesPrefix) + name; }

void check_version(const ModelFile& file) {
  if (!file.metadata().contains(kVersionKey)) {
    fail("{}: is a safetensors file, but not one that stapes wrote; for a Hugging Face checkpoint, name its folder",
         file.path().string());
  }
  const std::string& text = file.text(kVersionKey);
  int version = 0;
  std::from_chars(text.data(), text.data() + text.size(), version);
  if (version < 1 || version > ModelFile::kFormatVersion) {
    fail("{}: has format version {}, but this build reads up to {}; update stapes", file.path().string(), text,
         ModelFile::kFormatVersion);
  }
}

FileKind kind_of(const ModelFile& file) {
  const auto name = std::ranges::find(kKindNames, file.text(kKindKey));
  if (name == kKindNames.end()) fail("{}: is of the unknown kind {}", file.path().string(), file.text(kKindKey));
  return static_cast<FileKind>(name - kKindNames.begin());
}

Matrix view(const std::string& name, const StoredTensor& tensor, const std::string& path) {
  const std::optional<DType> dtype = dtype_from_safetensors(tensor.dtype);
  if (!dtype || tensor.shape.empty() || tensor.shape.size() > 2) {
    fail("{}: {} is {} {}, expected a vector or matrix of a type that stapes uses", path, name, tensor.dtype,
         tensor.shape);
  }
  if (reinterpret_cast<uintptr_t>(tensor.bytes.data()) % size_of(*dtype) != 0) {
    fail("{}: {} does not start at a multiple of its element size; the file is damaged", path, name);
  }
  const int64_t rows = tensor.shape.size() == 2 ? tensor.shape[0] : 1;
  return {const_cast<char*>(tensor.bytes.data()), *dtype, rows, tensor.shape.back()};
}

void attach_scales(Matrix& matrix, const std::string& name, const SafetensorsFile& file, const std::string& path) {
  const StoredTensor* stored = file.find(scales_name(name));
  if (stored == nullptr) fail("{}: {} is int8, but {} is missing", path, name, scales_name(name));
  const Matrix scales = view(scales_name(name), *stored, path);
  const bool in_groups = matrix.cols % 32 == 0 && scales.cols == matrix.cols / 32;
  if (scales.dtype != DType::f16 || scales.rows != matrix.rows || matrix.cols == 0 ||
      (scales.cols != 1 && !in_groups)) {
    fail("{}: {} is {} {}, expected an F16 scale for each row, or each 32 columns, of [{}, {}]", path,
         scales_name(name), stored->dtype, stored->shape, matrix.rows, matrix.cols);
  }
  matrix.scales = static_cast<const uint16_t*>(scales.data);
  matrix.group = matrix.cols / scales.cols;
}

std::map<std::string, TensorLayout> layouts_of(const std::map<std::string, Matrix>& matrices, const Assets& assets) {
  std::map<std::string, TensorLayout> layouts;
  for (const auto& [name, matrix] : matrices) {
    layouts[name] = {safetensors_name(matrix.dtype), {matrix.rows, matrix.cols}};
    if (matrix.dtype == DType::i8) layouts[scales_name(name)] = {"F16", {matrix.rows, matrix.cols / matrix.group}};
  }
  for (const auto& [name, bytes] : assets) layouts[asset_name(name)] = {"U8", {std::ssize(bytes)}};
  return layouts;
}

Metadata stamped(Metadata metadata, FileKind kind) {
  metadata[kVersionKey] = std::to_string(ModelFile::kFormatVersion);
  metadata[kKindKey] = name_of(kind);
  return metadata;
}

}  // namespace

std::string_view name_of(FileKind kind) { return kKindNames.at(static_cast<size_t>(kind)); }

ModelFile::ModelFile(const fs::path& path) : file_(path) {
  check_version(*this);
  kind_ = kind_of(*this);
  for (const auto& [name, tensor] : file_.tensors()) {
    if (name.starts_with(kAssetPrefix)) {
      assets_[name.substr(kAssetPrefix.size())] = tensor.bytes;
    } else if (!name.starts_with(kScalesPrefix)) {
      Matrix& matrix = matrices_[name] = view(name, tensor, path);
      if (matrix.dtype == DType::i8) attach_scales(matrix, name, file_, path);
    }
  }
}

ModelFile::ModelFile(const fs::path& path, FileKind expected) : ModelFile(path) {
  if (kind_ != expected) {
    fail("{}: is a stapes {} file, but a stapes {} file is needed here", path.string(), name_of(kind_),
         name_of(expected));
  }
}

const std::string& ModelFile::text(std::string_view key) const {
  const auto found = metadata().find(key);
  if (found == metadata().end()) fail("{}: its metadata has no {}", path().string(), key);
  return found->second;
}

nlohmann::json ModelFile::json(std::string_view key) const {
  if (!metadata().contains(key)) return nlohmann::json::object();
  return parse_json_object(text(key), fmt::format("{}: {}", path().string(), key));
}

std::optional<std::string_view> ModelFile::asset(std::string_view name) const {
  const auto found = assets_.find(name);
  if (found == assets_.end()) return std::nullopt;
  return found->second;
}

Matrix ModelFile::matrix(std::string_view name) const {
  const auto found = matrices_.find(name);
  if (found == matrices_.end()) fail("{}: the weight {} is missing", path().string(), name);
  return found->second;
}

Matrix ModelFile::matrix(std::string_view name, int64_t rows, int64_t cols) const {
  const Matrix found = matrix(name);
  if (found.rows != rows || found.cols != cols) {
    fail("{}: {} is [{}, {}], but the config needs [{}, {}]", path().string(), name, found.rows, found.cols, rows,
         cols);
  }
  return found;
}

Matrix ModelFile::matrix(std::string_view name, int64_t rows, int64_t cols, DType dtype) const {
  const Matrix found = matrix(name, rows, cols);
  if (found.dtype != dtype)
    fail("{}: {} is {}, expected {}", path().string(), name, name_of(found.dtype), name_of(dtype));
  return found;
}

ModelFileWriter::ModelFileWriter(const fs::path& path, FileKind kind, Metadata metadata,
                                 const std::map<std::string, Matrix>& matrices, const Assets& assets)
    : file_(path, layouts_of(matrices, assets), stamped(std::move(metadata), kind)) {
  for (const auto& [name, bytes] : assets) file_.append(asset_name(name), bytes);
}

void ModelFileWriter::append(const std::string& name, const Matrix& rows) {
  file_.append(name, {static_cast<const char*>(rows.data), rows.bytes()});
  if (rows.dtype == DType::i8)
    file_.append(scales_name(name), bytes_of(std::span(rows.scales, rows.size() / rows.group)));
}

void write_model_file(const fs::path& path, FileKind kind, Metadata metadata,
                      const std::map<std::string, Matrix>& matrices, const Assets& assets) {
  ModelFileWriter writer(path, kind, std::move(metadata), matrices, assets);
  for (const auto& [name, matrix] : matrices) writer.append(name, matrix);
  writer.commit();
}

}  // namespace stapes
