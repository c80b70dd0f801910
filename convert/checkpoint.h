// The files of a Hugging Face checkpoint, whether they are in a folder or on the hub.
#pragma once

#include <functional>

#include "convert/family.h"
#include "convert/source_tensor.h"

namespace stapes {

inline constexpr const char* kConfigFile = "config.json";
inline constexpr const char* kPreprocessorFile = "preprocessor_config.json";
inline constexpr const char* kGenerationFile = "generation_config.json";

struct Checkpoint {
  using Files = std::map<std::string, std::filesystem::path>;
  // The path of one of the checkpoint's files, fetched if need be; nothing if it has no such file.
  using FindFile = std::function<std::optional<std::filesystem::path>(const std::string& name)>;

  // An Error if the config is missing or of an unknown family, or if there are no weights or a shard is missing.
  static Checkpoint gather(std::string source, const FindFile& find);
  static Checkpoint in_folder(const std::filesystem::path& folder);

  // Adds those that a checkpoint may lack.
  void find_documents(const FindFile& find);
  // The names that the files of its tokenizer may have.
  std::vector<const char*> tokenizer_files() const;
  // The documents and the weights.
  Files files() const;
  // The tensors of every file of weights.
  SourceTensors tensors() const;

  std::string source;  // the hub id, the absolute folder or the name of a built-in model
  const Family* family = nullptr;
  Files documents;  // the config, and those that it has of the other files above and of its tokenizer's
  Files weights;
};

// A config, index or tokenizer file, unless it is far larger than any real one.
std::string read_document(const std::filesystem::path& path);

// Holds if the name, put after a folder's, stays inside that folder.
bool stays_inside(const std::filesystem::path& name);

}  // namespace stapes
