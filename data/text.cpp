#include "data/text.h"

#include <iconv.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <memory>

#include "runtime/error.h"

namespace stapes {
namespace {

bool is_continuation(unsigned char byte) { return (byte & 0xC0) == 0x80; }

const utf8proc_uint8_t* unsigned_data(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

struct Character {
  char32_t code = 0;
  size_t size = 0;  // Zero if the bytes are not UTF-8.
};

Character first_character(std::string_view text) {
  if (unsigned_data(text)[0] < 0x80) return {unsigned_data(text)[0], 1};
  utf8proc_int32_t code = 0;
  const auto size = utf8proc_iterate(unsigned_data(text), std::ssize(text), &code);
  return size > 0 ? Character{static_cast<char32_t>(code), static_cast<size_t>(size)} : Character{};
}

// The length of the longest start of `bytes` that more bytes could have completed, or 1.
size_t broken_sequence_size(std::string_view bytes) {
  for (size_t size = std::min<size_t>(bytes.size(), 3); size > 1; --size) {
    if (first_character(std::string(bytes.substr(0, size)) + "\x80\x80").size > size) return size;
  }
  return 1;
}

std::string normalized(std::string_view text, utf8proc_option_t form) {
  if (is_ascii(text)) return std::string(text);
  utf8proc_uint8_t* bytes = nullptr;
  const auto size = utf8proc_map(unsigned_data(text), std::ssize(text), &bytes, form);
  const std::unique_ptr<void, void (*)(void*)> owner(bytes, std::free);
  if (size < 0) fail("cannot normalize text: {}", utf8proc_errmsg(size));
  return {reinterpret_cast<const char*>(bytes), static_cast<size_t>(size)};
}

// Whether the first character that is not a mark or an apostrophe has a case.
template <class Iterator>
bool leads_to_cased(const Iterator& first, const Iterator& last) {
  const auto next = std::find_if_not(first, last, [](char32_t c) {
    const auto category = utf8proc_category(c);
    return category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_ME || category == UTF8PROC_CATEGORY_CF ||
           category == UTF8PROC_CATEGORY_LM || category == UTF8PROC_CATEGORY_SK ||
           std::u32string_view(U"'.:·‘’").find(c) != std::u32string_view::npos;
  });
  if (next == last) return false;
  const auto category = utf8proc_category(*next);
  return category == UTF8PROC_CATEGORY_LU || category == UTF8PROC_CATEGORY_LL || category == UTF8PROC_CATEGORY_LT;
}

}  // namespace

bool is_ascii(std::string_view bytes) {
  return std::ranges::all_of(bytes, [](unsigned char byte) { return byte < 0x80; });
}

std::optional<size_t> find_invalid_utf8(std::string_view bytes) {
  for (size_t at = 0; at < bytes.size();) {
    const size_t size = first_character(bytes.substr(at)).size;
    if (size == 0) return at;
    at += size;
  }
  return std::nullopt;
}

std::string repair_utf8(std::string_view bytes) {
  std::string text;
  while (const auto invalid = find_invalid_utf8(bytes)) {
    text.append(bytes.substr(0, *invalid)).append("\uFFFD");
    bytes.remove_prefix(*invalid);
    bytes.remove_prefix(broken_sequence_size(bytes));
  }
  return text.append(bytes);
}

std::string to_utf8(std::string_view bytes, const std::string& encoding, std::string_view name) {
  iconv_t converter = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    fail<UsageError>("unknown encoding '{}'; `iconv --list` prints the known ones", encoding);
  }
  const std::unique_ptr<void, int (*)(iconv_t)> owner(converter, iconv_close);

  std::string text;
  std::array<char, 1 << 14> block{};
  char* in = const_cast<char*>(bytes.data());
  size_t in_left = bytes.size();
  for (bool flushed = false; !flushed;) {
    flushed = in_left == 0;  // Some encodings hold a letter back in case an accent follows.
    char* out = block.data();
    size_t out_left = block.size();
    const bool stopped = iconv(converter, flushed ? nullptr : &in, &in_left, &out, &out_left) == SIZE_MAX;
    const bool invalid = stopped && errno != E2BIG;
    text.append(block.data(), out);
    if (invalid) fail("{}:{}: the text is not valid {}", name, std::ranges::count(text, '\n') + 1, encoding);
  }
  return text;
}

std::string json_quote(std::string_view text) {
  std::string json;
  json.reserve(text.size() + 2);
  json += '"';
  for (const char c : text) {
    if (c == '"' || c == '\\') json += '\\';
    if (c == '\n') {
      json += "\\n";
    } else if (static_cast<unsigned char>(c) < 0x20) {
      json += fmt::format("\\u{:04x}", int{c});
    } else {
      json += c;
    }
  }
  json += '"';
  return json;
}

std::u32string code_points(std::string_view text) {
  std::u32string codes;
  codes.reserve(text.size());
  while (!text.empty()) {
    const auto [code, size] = first_character(text);
    if (size == 0) fail("the text is not valid UTF-8");
    codes += code;
    text.remove_prefix(size);
  }
  return codes;
}

void append_utf8(std::string& text, char32_t code) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  text.append(reinterpret_cast<const char*>(bytes.data()), utf8proc_encode_char(code, bytes.data()));
}

std::vector<std::string_view> characters(std::string_view text) {
  std::vector<std::string_view> each;
  for (size_t start = 0, end = 1; start < text.size(); ++end) {
    if (end < text.size() && is_continuation(text[end])) continue;
    each.push_back(text.substr(start, end - start));
    start = end;
  }
  return each;
}

std::string composed(std::string_view text) { return normalized(text, UTF8PROC_COMPOSE); }

std::string decomposed(std::string_view text) { return normalized(text, UTF8PROC_DECOMPOSE); }

std::string lower_case(std::string_view text) {
  const std::u32string codes = code_points(text);
  std::string lower;
  lower.reserve(text.size());
  for (auto c = codes.begin(); c != codes.end(); ++c) {
    if (*c < 0x80) {
      lower += static_cast<char>(*c >= 'A' && *c <= 'Z' ? *c + ('a' - 'A') : *c);
    } else if (*c == U'İ') {
      lower += "i\u0307";
    } else if (*c == U'Σ' && leads_to_cased(std::reverse_iterator(c), codes.rend()) &&
               !leads_to_cased(c + 1, codes.end())) {
      lower += "ς";
    } else {
      append_utf8(lower, utf8proc_tolower(*c));
    }
  }
  return lower;
}

bool is_unicode_space(char32_t c) {
  if (c < 0x80) return c == ' ' || (c >= '\t' && c <= '\r');
  return c == 0x85 || c == 0x2028 || c == 0x2029 || utf8proc_category(c) == UTF8PROC_CATEGORY_ZS;
}

bool is_python_space(char32_t c) { return is_unicode_space(c) || (c >= 0x1C && c <= 0x1F); }

std::string_view trim_start(std::string_view text, bool (*is_space)(char32_t)) {
  while (!text.empty()) {
    const auto [code, size] = first_character(text);
    if (!is_space(code)) break;
    text.remove_prefix(size);
  }
  return text;
}

std::string_view trim_end(std::string_view text, bool (*is_space)(char32_t)) {
  while (!text.empty()) {
    size_t last = text.size() - 1;
    while (last > 0 && is_continuation(text[last])) --last;
    if (!is_space(first_character(text.substr(last)).code)) break;
    text = text.substr(0, last);
  }
  return text;
}

std::string_view trim(std::string_view text) { return trim_end(trim_start(text)); }

std::vector<std::string_view> split_words(std::string_view text) {
  std::vector<std::string_view> words;
  for (text = trim_start(text); !text.empty(); text = trim_start(text)) {
    size_t size = 1;
    while (size < text.size() && !is_python_space(first_character(text.substr(size)).code)) ++size;
    words.push_back(text.substr(0, size));
    text.remove_prefix(size);
  }
  return words;
}

std::vector<std::string_view> split_lines(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.ends_with('\r')) line.remove_suffix(1);
    lines.push_back(line);
  }
  return lines;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string replaced;
  for (size_t at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    replaced.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return replaced.append(text);
}

}  // namespace stapes
