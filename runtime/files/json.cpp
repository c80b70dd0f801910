#include "runtime/files/json.h"

#include <nlohmann/json.hpp>

#include "runtime/error.h"

namespace stapes {
namespace {

// The parser's callback could count too, but it makes parsing an object of objects quadratic.
bool nests_too_deeply(std::string_view text) {
  int64_t depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size() && depth <= kMaxJsonDepth; ++i) {
    const char c = text[i];
    if (c == '\\') ++i;
    if (c == '"') in_string = !in_string;
    if (!in_string) depth += (c == '[' || c == '{') - (c == ']' || c == '}');
  }
  return depth > kMaxJsonDepth;
}

}  // namespace

nlohmann::json parse_json_object(std::string_view text, std::string_view origin) {
  if (nests_too_deeply(text)) fail("{}: its JSON nests deeper than the limit of {} levels", origin, kMaxJsonDepth);
  try {
    auto value = nlohmann::json::parse(text);
    if (!value.is_object()) fail("{}: expected a JSON object, found {}", origin, value.type_name());
    return value;
  } catch (const nlohmann::json::exception& error) {
    const std::string_view reason = error.what();  // starts with the library's "[json.exception...] "
    fail("{}: invalid JSON: {:.200}", origin, reason.substr(reason.find(' ') + 1));
  }
}

std::string to_text(const nlohmann::ordered_json& value) {
  return value.dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace);
}

}  // namespace stapes
