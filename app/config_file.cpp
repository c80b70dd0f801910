#include "app/config_file.h"

#include <toml++/toml.h>

#include <algorithm>

#include "runtime/error.h"

namespace stapes::app {
namespace {

std::string as_typed(const toml::node& value, const ConfigEntry& entry) {
  if (const auto* text = value.as_string()) return text->get();
  if (const auto* whole = value.as_integer()) return std::to_string(whole->get());
  if (const auto* number = value.as_floating_point()) return fmt::format("{}", number->get());
  if (const auto* flag = value.as_boolean()) return flag->get() ? "true" : "false";
  fail<UsageError>("{}: {} must be a string, a number, true, false or a list of them", entry.where, entry.flag);
}

}  // namespace

std::vector<ConfigEntry> read_config(std::istream& text, const std::string& file) {
  toml::table table;
  try {
    table = toml::parse(std::string(std::istreambuf_iterator<char>(text), {}));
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

}  // namespace stapes::app
