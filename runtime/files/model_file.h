// A stapes file: a model, an adapter or a training checkpoint in one safetensors file. docs/files.md has the layout.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "runtime/files/safetensors.h"

namespace stapes {

enum class FileKind : uint8_t { model, adapter, checkpoint };

std::string_view name_of(FileKind kind);

// Whole files that travel with the weights, such as "tokenizer.json", by name.
using Assets = std::map<std::string, std::string_view, std::less<>>;

// Copies share the mapping. Matrices and assets point into it, read-only, and last as long as any copy.
class ModelFile {
 public:
  static constexpr int kFormatVersion = 1;

  explicit ModelFile(const std::filesystem::path& path);
  // Refuses a file of another kind.
  ModelFile(const std::filesystem::path& path, FileKind expected);

  const std::filesystem::path& path() const { return mapping().path(); }
  const MappedFile& mapping() const { return file_.mapping(); }
  FileKind kind() const { return kind_; }

  // A model has architecture, type, source, base_id and config, and may have preprocessing and generation.
  const Metadata& metadata() const { return file_.metadata(); }
  // An Error if the key is missing.
  const std::string& text(std::string_view key) const;
  // The value as a JSON object, which is empty if the key is missing.
  nlohmann::json json(std::string_view key) const;

  const Assets& assets() const { return assets_; }
  std::optional<std::string_view> asset(std::string_view name) const;

  // Every matrix by name. An i8 matrix has its scales, and a 1-D tensor is [1, n].
  const std::map<std::string, Matrix, std::less<>>& matrices() const { return matrices_; }
  bool has(std::string_view name) const { return matrices_.contains(name); }
  // An Error if the matrix is missing, or is not of the shape or type asked for.
  Matrix matrix(std::string_view name) const;
  Matrix matrix(std::string_view name, int64_t rows, int64_t cols) const;
  Matrix matrix(std::string_view name, int64_t rows, int64_t cols, DType dtype) const;

 private:
  SafetensorsFile file_;
  FileKind kind_;
  Assets assets_;
  std::map<std::string, Matrix, std::less<>> matrices_;
};

// Writes matrices a few rows at a time. Nothing appears at the path before commit().
class ModelFileWriter {
 public:
  // Reads only the type, shape and group of each matrix; the values follow through append().
  ModelFileWriter(const std::filesystem::path& path, FileKind kind, Metadata metadata,
                  const std::map<std::string, Matrix>& matrices, const Assets& assets = {});

  // The next rows of a matrix, in host memory.
  void append(const std::string& name, const Matrix& rows);
  // Replaces a placeholder of the same length in the metadata.
  void amend(const std::string& key, std::string value) { file_.amend(key, std::move(value)); }
  void commit() { file_.commit(); }

 private:
  SafetensorsWriter file_;
};

// For matrices that are all in host memory.
void write_model_file(const std::filesystem::path& path, FileKind kind, Metadata metadata,
                      const std::map<std::string, Matrix>& matrices, const Assets& assets = {});

}  // namespace stapes
