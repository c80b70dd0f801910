#include "app/config_file.h"

#include <toml++/toml.h>

#include <algorithm>

#include "runtime/error.h"
#include "runtime/files/file.h"

namespace stapes::app {
namespace {

std::string as_typed(const toml::node& value, const ConfigEntry& entry) {
  if (const auto* text = value.as_string()) return text->get();
  if (const auto* whole = value.as_integer()) return std::to_string(whole->get());
  if (const auto* number = value.as_floating_point()) return fmt::format("{}", number->get());
  if (const auto* flag = value.as_boolean()) return flag->get() ? "true" : "false";
  fail<UsageError>("{}: {} must be a string, a number, true, false or a list of them", entry.where, entry.flag);
}

std::vector<ConfigEntry> parse_entries(const std::string& text, const std::string& file) {
  toml::table table;
  try {
    table = toml::parse(text);
  } catch (const toml::parse_error& error) {
    fail<UsageError>("{}:{}: {}", file, error.source().begin.line, error.description());
  }

  std::vector<ConfigEntry> entries;
  for (const auto& [key, value] : table) {
    ConfigEntry entry{.flag = std::string(key.str()), .where = fmt::format("{}:{}", file, key.source().begin.line)};
    std::ranges::replace(entry.flag, '_', '-');
    if (const toml::array* list = value.as_array()) {
      for (const toml::node& item : *list) entry.values.push_back(as_typed(item, entry));
    } else {
      entry.values.push_back(as_typed(value, entry));
    }
    entries.push_back(std::move(entry));
  }
  return entries;
}

}  // namespace

std::vector<ConfigEntry> read_config(std::istream& text, const std::string& file,
                                     std::vector<std::filesystem::path>& files_read) {
  constexpr size_t kLongestChain = 16;
  std::vector<ConfigEntry> entries = parse_entries({std::istreambuf_iterator<char>(text), {}}, file);
  files_read = {file};
  while (true) {
    const auto found = std::ranges::find(entries, "extends", &ConfigEntry::flag);
    if (found == entries.end()) return entries;
    const ConfigEntry link = std::move(*found);
    entries.erase(found);
    if (link.values.size() != 1) fail<UsageError>("{}: extends names one file", link.where);
    if (files_read.size() > kLongestChain)
      fail<UsageError>("{}: these files extend one another in a circle", link.where);
    const std::filesystem::path& latest =
        files_read.emplace_back(files_read.back().parent_path() / link.values.front());
    for (ConfigEntry& entry : parse_entries(blaming(link.where, [&] { return read_file(latest); }), latest)) {
      if (std::ranges::count(entries, entry.flag, &ConfigEntry::flag) == 0) entries.push_back(std::move(entry));
    }
  }
}

}  // namespace stapes::app
