// UTF-8 text. Case and white space follow Python's str, since the tools that we must agree with are written in it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stapes {

bool is_ascii(std::string_view bytes);
// The offset of the first byte that is not part of a valid sequence.
std::optional<size_t> find_invalid_utf8(std::string_view bytes);
// Puts U+FFFD for each broken sequence, as Python and Rust do.
std::string repair_utf8(std::string_view bytes);
// Converts from an encoding that iconv knows. `name` is for messages.
std::string to_utf8(std::string_view bytes, const std::string& encoding, std::string_view name);
// A JSON string, quotes included.
std::string json_quote(std::string_view text);

// The rest take valid UTF-8.
std::u32string code_points(std::string_view text);
void append_utf8(std::string& text, char32_t code);
std::vector<std::string_view> characters(std::string_view text);
std::string composed(std::string_view text);    // NFC
std::string decomposed(std::string_view text);  // NFD
std::string lower_case(std::string_view text);

bool is_unicode_space(char32_t c);
bool is_python_space(char32_t c);  // Also U+001C to U+001F.
std::string_view trim_start(std::string_view text, bool (*is_space)(char32_t) = is_python_space);
std::string_view trim_end(std::string_view text, bool (*is_space)(char32_t) = is_python_space);
std::string_view trim(std::string_view text);
std::vector<std::string_view> split_words(std::string_view text);
std::vector<std::string_view> split_lines(std::string_view text);  // Without their "\n" or "\r\n".
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

}  // namespace stapes
