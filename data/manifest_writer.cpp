#include <algorithm>
#include <unordered_map>

#include "data/manifest.h"
#include "data/manifest_keys.h"
#include "data/manifest_row.h"
#include "data/table.h"
#include "data/text.h"
#include "runtime/error.h"
#include "runtime/files/file.h"

namespace stapes {
namespace fs = std::filesystem;
namespace dom = simdjson::dom;
namespace {

struct Cell {
  std::string column;
  std::string json;
};

// The columns of rows as they should stand in a manifest that lives in a given folder.
class Columns {
 public:
  explicit Columns(const fs::path& folder) : folder_(real_folder(folder)) {}

  std::vector<Cell> of(const Row& row) {
    std::vector<Cell> cells;
    if (!row.origin.columns.empty()) {
      for (const auto [name, value] : dom::object(parser_.parse(row.origin.columns))) {
        cells.push_back({.column = std::string(name), .json = simdjson::minify(value)});
      }
    }
    const auto source_of = [&](Key key) -> Cell* {
      const auto position = row.origin.position[static_cast<size_t>(key)];
      return position ? &cells[*position] : nullptr;
    };

    for (const auto& [key, path] : {std::pair(Key::audio, &row.audio), std::pair(Key::image, &row.image)}) {
      if (path->empty()) continue;
      Cell* source = source_of(key);
      const bool was_absolute = source ? source->json.starts_with("\"/") : path->starts_with('/');
      std::string json = json_quote(was_absolute || *path == "-" ? *path : relative(*path));
      if (find_invalid_utf8(json)) fail("{}: its name is not UTF-8, so a manifest cannot hold it; rename it", *path);
      (source ? *source : named(cells, name_of(key))).json = std::move(json);
    }
    // A table's times are strings, perhaps with a decimal comma.
    if (Cell* offset = source_of(Key::offset)) offset->json = fmt::format("{}", row.offset_s);
    if (Cell* duration = source_of(Key::duration); duration && row.duration_s) {
      duration->json = fmt::format("{}", *row.duration_s);
    }
    // A default id comes from a path, which may just have changed.
    Cell* id = source_of(Key::id);
    if (!id || id == source_of(Key::audio) || id == source_of(Key::image)) {
      Cell& added = named(cells, "id");
      added.json = json_quote(row.id);
      if (&added == &cells.back()) std::rotate(cells.begin(), cells.end() - 1, cells.end());
    } else if (id->json != row.id) {  // A number stays a number.
      id->json = json_quote(row.id);
    }

    for (const auto& [name, json] : row.origin.added) named(cells, name).json = json;
    return cells;
  }

  std::string to_text(const Cell& cell) { return guard_formula(text_of(parser_.parse(cell.json))); }

 private:
  // Without links, so that ".." leads where it seems to.
  static fs::path real_folder(const fs::path& folder) {
    const fs::path absolute = fs::absolute(folder / ".").parent_path();
    std::error_code error;
    const fs::path real = fs::weakly_canonical(absolute, error);
    return error ? absolute : real;
  }

  std::string relative(const std::string& path) {
    const size_t name_start = path.rfind('/') + 1;
    const auto [known, is_new] = relative_folders_.try_emplace(path.substr(0, name_start));
    if (is_new) {
      const fs::path steps = real_folder(known->first).lexically_relative(folder_);
      known->second = steps == "." ? "" : steps / "";
    }
    return known->second + path.substr(name_start);
  }

  // The cell that a reader would take for that column, added if there is none.
  Cell& named(std::vector<Cell>& cells, std::string_view column) {
    for (Cell& cell : cells) {
      if (folded(cell.column) == folded(column)) return cell;
    }
    return cells.emplace_back(Cell{.column = std::string(column)});
  }

  const std::string& folded(std::string_view column) {
    const auto [known, is_new] = folded_names_.try_emplace(std::string(column));
    if (is_new) known->second = fold_column_name(column);
    return known->second;
  }

  fs::path folder_;
  dom::parser parser_;
  std::unordered_map<std::string, std::string> relative_folders_, folded_names_;
};

std::string json_line(std::span<const Cell> cells) {
  std::string line = "{";
  for (const Cell& cell : cells) {
    line.append(line.size() > 1 ? "," : "").append(json_quote(cell.column)).append(":").append(cell.json);
  }
  return line + "}";
}

std::string format_json_lines(std::span<const Row> rows, Columns& columns) {
  std::string text;
  for (const Row& row : rows) text.append(json_line(columns.of(row))).append("\n");
  return text;
}

std::string format_table(std::span<const Row> rows, Columns& columns, char delimiter) {
  std::vector<std::string> header;
  std::unordered_map<std::string, size_t> positions;
  for (const Row& row : rows) {
    for (const Cell& cell : columns.of(row)) {
      if (positions.try_emplace(cell.column, header.size()).second) header.push_back(guard_formula(cell.column));
    }
  }
  // Readers take a TSV that starts as Common Voice's does to have no quoting. A quoted header says otherwise.
  std::string text = format_record(header, delimiter);
  if (delimiter == '\t' && text.starts_with("client_id\t")) text = "\"client_id\"" + text.substr(text.find('\t'));
  // Without a byte-order mark, Excel reads a CSV in the local code page.
  if (delimiter == ',') text.insert(0, "\uFEFF");

  for (const Row& row : rows) {
    std::vector<std::string> record(header.size());
    for (const Cell& cell : columns.of(row)) record[positions[cell.column]] = columns.to_text(cell);
    text += format_record(record, delimiter);
  }
  return text;
}

}  // namespace

void write_manifest(const fs::path& path, std::span<const Row> rows) {
  Columns columns(path.parent_path());
  const std::string extension = extension_of(path);
  write_file(path, extension == ".csv"   ? format_table(rows, columns, ',')
                   : extension == ".tsv" ? format_table(rows, columns, '\t')
                                         : format_json_lines(rows, columns));
}

std::string to_json_line(const Row& row, const fs::path& folder) { return json_line(Columns(folder).of(row)); }

}  // namespace stapes
