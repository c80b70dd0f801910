// One JSON object of a manifest to a Row.
#pragma once

#include <simdjson.h>

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "data/manifest.h"
#include "data/manifest_keys.h"

namespace stapes {

// A string as it is, null as nothing, and any other value as JSON.
std::string text_of(simdjson::dom::element value);

class RowParser {
 public:
  // Paths are relative to `folder`.
  RowParser(const std::filesystem::path& folder, const ManifestOptions& options, KeyMatcher& matcher);

  // A bad row is an Error that gives only the cause. The id is left empty if the row has none.
  Row parse(std::string_view object);

 private:
  void assign(Row& row, Key key, simdjson::dom::element value);
  void require(const Row& row, Key key, simdjson::dom::object columns) const;
  std::string resolve_audio(std::string_view written);

  std::string folder_;  // Empty, or ending in a slash.
  std::optional<std::string> audio_folder_;
  const ManifestOptions* options_;
  KeyMatcher* matcher_;
  simdjson::dom::parser parser_;
};

}  // namespace stapes
