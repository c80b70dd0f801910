// --config FILE.toml: a command's options, with the flags as its keys.
#pragma once

#include <filesystem>
#include <istream>
#include <string>
#include <vector>

namespace stapes::app {

struct ConfigEntry {
  std::string flag;                 // without its dashes in front; underscores have become hyphens
  std::vector<std::string> values;  // as they would be typed
  std::string where;                // the file and the line
};

// The key `extends` names a file, relative to this one, whose options count where this one is silent.
// Bad syntax, or a table, is a UsageError.
std::vector<ConfigEntry> read_config(std::istream& text, const std::string& file,
                                     std::vector<std::filesystem::path>& files_read);

}  // namespace stapes::app
