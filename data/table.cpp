#include "data/table.h"

#include <csv.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "data/text.h"

namespace stapes {
namespace {

// libcsv, fed a line at a time so that records know where they start.
class RecordParser {
 public:
  explicit RecordParser(Dialect dialect) {
    csv_init(&parser_, CSV_STRICT | CSV_REPALL_NL);
    csv_set_delim(&parser_, dialect.delimiter);
    csv_set_quote(&parser_, dialect.quoted ? '"' : '\0');
    csv_set_blk_size(&parser_, 1 << 16);
  }
  RecordParser(const RecordParser&) = delete;
  RecordParser& operator=(const RecordParser&) = delete;
  ~RecordParser() { csv_free(&parser_); }

  // Reads one record from the front of `text`, and returns the number of lines that it took.
  int64_t take(std::string_view& text, Record& record) {
    cells_ = &record.cells;
    cells_->clear();
    is_complete_ = false;
    std::string_view rest = text;
    for (int64_t n_lines = 1; !rest.empty() && feed(take_line(rest)) && feed("\n"); ++n_lines) {
      if (!is_complete_) continue;
      text = rest;
      record.is_misquoted = false;
      return n_lines;
    }
    csv_fini(&parser_, nullptr, nullptr, nullptr);
    cells_->clear();
    take_line(text);
    record.is_misquoted = true;
    return 1;
  }

 private:
  bool feed(std::string_view bytes) {
    const auto on_cell = [](void* cell, size_t size, void* self) {
      static_cast<RecordParser*>(self)->cells_->emplace_back(std::string_view(static_cast<char*>(cell), size));
    };
    const auto on_end = [](int, void* self) { static_cast<RecordParser*>(self)->is_complete_ = true; };
    return csv_parse(&parser_, bytes.data(), bytes.size(), on_cell, on_end, this) == bytes.size();
  }

  csv_parser parser_{};
  std::vector<std::string>* cells_ = nullptr;
  bool is_complete_ = false;
};

// Apostrophes are skipped, so that a text that looks guarded is guarded again and reads back unchanged.
bool looks_like_formula(std::string_view text) {
  const size_t start = text.find_first_not_of('\'');
  return start != std::string_view::npos && std::string_view("=+-@\t\r").find(text[start]) != std::string_view::npos &&
         !parse_number(text.substr(start));
}

}  // namespace

std::string_view take_line(std::string_view& text) {
  const size_t size = std::ranges::find_if(text, [](char c) { return c == '\n' || c == '\r'; }) - text.begin();
  const std::string_view line = text.substr(0, size);
  text.remove_prefix(size);
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(text.size(), 1));
  return line;
}

void for_each_record(std::string_view text, Dialect dialect, const std::function<void(const Record&)>& visit) {
  RecordParser parser(dialect);
  Record record;
  while (!text.empty()) {
    const int64_t n_lines = parser.take(text, record);
    visit(record);
    record.line += n_lines;
  }
}

std::string format_record(std::span<const std::string> cells, char delimiter) {
  const std::string special = {delimiter, '"', '\n', '\r'};
  std::string line;
  for (const std::string& cell : cells) {
    if (&cell != cells.data()) line += delimiter;
    const bool is_plain = cell.find_first_of(special) == std::string::npos && trim(cell).size() == cell.size();
    line += is_plain ? cell : '"' + replace_all(cell, "\"", "\"\"") + '"';
  }
  return line + '\n';
}

std::string guard_formula(std::string_view text) { return (looks_like_formula(text) ? "'" : "") + std::string(text); }

std::string_view unguard_formula(std::string_view cell) {
  return cell.starts_with('\'') && looks_like_formula(cell) ? cell.substr(1) : cell;
}

std::optional<double> parse_number(std::string_view text) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || !std::isfinite(number)) return std::nullopt;
  return number;
}

}  // namespace stapes
