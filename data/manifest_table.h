// A CSV or TSV manifest as JSON objects, so that one piece of code makes rows from every format.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "data/manifest_keys.h"

namespace stapes {

struct TableVisitor {
  std::function<void(int64_t line, std::string_view object)> row;
  std::function<void(int64_t line, std::string cause)> bad_row;
};

// Finds the header and the delimiter, then visits the rows below. `name` is for messages.
void read_table(std::string_view text, const std::string& name, char usual_delimiter, KeyMatcher& matcher,
                const TableVisitor& visit);

}  // namespace stapes
