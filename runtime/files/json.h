// Parsing JSON that comes from a file.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace stapes {

// Copying, comparing and printing JSON all recurse, so deeper nesting could overflow the stack.
inline constexpr int kMaxJsonDepth = 64;

// Bad syntax, deep nesting and anything but an object are each an Error that starts with `origin`.
nlohmann::json parse_json_object(std::string_view text, std::string_view origin);

// On one line. Bytes that are not UTF-8, as in some file names, become U+FFFD.
std::string to_text(const nlohmann::ordered_json& value);

}  // namespace stapes
