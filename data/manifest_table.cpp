#include "data/manifest_table.h"

#include <simdjson.h>

#include <algorithm>
#include <set>

#include "data/table.h"
#include "data/text.h"
#include "runtime/error.h"

namespace stapes {
namespace {

constexpr int kMaxHeaderLine = 20;

struct Header {
  std::vector<std::string> cells;
  char delimiter = ',';
  int64_t line = 0;
  std::string_view text;
  std::string_view body;  // The text below it.
};

bool is_blank(std::string_view cell) { return trim(cell).empty(); }

// Of the first lines under each delimiter, the one that names the most keys. Those above it are titles.
Header find_header(std::string_view text, const std::string& name, char usual_delimiter, KeyMatcher& matcher) {
  Header best;
  size_t most_keys = 0;
  for (int line = 1; line <= kMaxHeaderLine && !text.empty(); ++line) {
    const std::string_view candidate = take_line(text);
    for (const char delimiter : {usual_delimiter, ',', ';', '\t'}) {
      for_each_record(candidate, {.delimiter = delimiter}, [&](const Record& record) {
        std::set<Key> keys;
        for (const std::string& cell : record.cells) {
          for (const auto& match : matcher(unguard_formula(cell))) keys.insert(match.key);
        }
        if (keys.size() <= most_keys) return;
        most_keys = keys.size();
        best = {.cells = record.cells, .delimiter = delimiter, .line = line, .text = candidate, .body = text};
      });
    }
  }
  if (most_keys == 0) {
    fail(
        "{}: has no header that names a column such as audio or text; add one, or name yours as in --columns "
        "audio=clip,text=words",
        name);
  }
  return best;
}

// Spreadsheets quote a TSV's cells, but Common Voice and most scripts leave a sentence's quotation marks as they are.
bool is_quoted(const Header& header) {
  if (header.delimiter != '\t') return true;
  if (header.text.starts_with("client_id\t") || header.body.find('"') == std::string_view::npos) return false;
  bool is_well_quoted = true;
  for_each_record(header.body, {.delimiter = '\t'},
                  [&](const Record& record) { is_well_quoted = is_well_quoted && !record.is_misquoted; });
  return is_well_quoted;
}

class ObjectMaker {
 public:
  ObjectMaker(const Header& header, const std::string& name, KeyMatcher& matcher) {
    std::set<std::string_view> seen;
    for (const std::string& cell : header.cells) {
      const std::string_view title = unguard_formula(trim(cell));
      if (!title.empty() && !seen.insert(title).second) {
        fail("{}:{}: the header has two columns named '{}'; rename one", name, header.line, title);
      }
      const bool is_time = std::ranges::any_of(
          matcher(title), [](const auto& match) { return match.key == Key::offset || match.key == Key::duration; });
      columns_.push_back(
          {.json_name = json_quote(title.empty() ? fmt::format("column {}", columns_.size() + 1) : title),
           .is_named = !title.empty(),
           // Spreadsheets turn to semicolons exactly where the comma is the decimal mark.
           .has_decimal_comma = is_time && header.delimiter == ';'});
    }
  }

  std::string_view operator()(std::span<const std::string> cells) {
    object_ = "{";
    for (size_t i = 0; i < columns_.size(); ++i) {
      const std::string_view cell = i < cells.size() ? std::string_view(cells[i]) : "";
      if (!columns_[i].is_named && cell.empty()) continue;
      object_.append(object_.size() > 1 ? "," : "").append(columns_[i].json_name).append(":");
      object_ += columns_[i].has_decimal_comma ? json_quote(replace_all(cell, ",", ".")) : to_json(cell);
    }
    return object_ += '}';
  }

 private:
  struct Column {
    std::string json_name;
    bool is_named = false;
    bool has_decimal_comma = false;
  };

  // A list of texts or an object of factors is written into its cell as JSON.
  std::string to_json(std::string_view cell) {
    simdjson::dom::element value;
    const bool may_be_json = cell.starts_with("[\"") || cell.starts_with("{\"") || cell == "[]" || cell == "{}";
    if (may_be_json && parser_.parse(cell.data(), cell.size()).get(value) == simdjson::SUCCESS) {
      return simdjson::minify(value);
    }
    return json_quote(unguard_formula(cell));
  }

  std::vector<Column> columns_;
  simdjson::dom::parser parser_;
  std::string object_;
};

}  // namespace

void read_table(std::string_view text, const std::string& name, char usual_delimiter, KeyMatcher& matcher,
                const TableVisitor& visit) {
  const Header header = find_header(text, name, usual_delimiter, matcher);
  ObjectMaker make_object(header, name, matcher);
  const size_t width = header.cells.size();
  for_each_record(header.body, {.delimiter = header.delimiter, .quoted = is_quoted(header)}, [&](const Record& record) {
    const int64_t line = header.line + 1 + record.line;
    const std::span<const std::string> cells = record.cells;
    if (record.is_misquoted) {
      visit.bad_row(line, R"(has a stray or unclosed "; put the whole cell in quotes, and write "" for each inside)");
    } else if (cells.size() > width && !std::ranges::all_of(cells.subspan(width), is_blank)) {
      visit.bad_row(line, fmt::format("has {} cells, but the header has {}; put quotes around a cell that holds {}",
                                      cells.size(), width, json_quote({&header.delimiter, 1})));
    } else if (!std::ranges::all_of(cells, is_blank) && record.cells != header.cells) {  // Joined files repeat it.
      visit.row(line, make_object(cells));
    }
  });
}

}  // namespace stapes
