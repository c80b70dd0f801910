// CSV and TSV text, to and from cells.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace stapes {

// Removes the first line from `text` and returns it. LF, CRLF and a lone CR each end a line.
std::string_view take_line(std::string_view& text);

struct Dialect {
  char delimiter = ',';
  bool quoted = true;  // Otherwise a quotation mark is an ordinary character.
};

struct Record {
  int64_t line = 0;  // Where it starts, counted from 0.
  std::vector<std::string> cells;
  bool is_misquoted = false;  // Then it has no cells, and reading goes on from its second line.
};

void for_each_record(std::string_view text, Dialect dialect, const std::function<void(const Record&)>& visit);

// One line with its end, quoted where it must be.
std::string format_record(std::span<const std::string> cells, char delimiter);

// A spreadsheet runs a cell that starts with = + - or @ as a formula, unless an apostrophe comes first.
std::string guard_formula(std::string_view text);
std::string_view unguard_formula(std::string_view cell);

// The finite number that is the whole of the text.
std::optional<double> parse_number(std::string_view text);

}  // namespace stapes
