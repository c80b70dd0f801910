#include "data/tokenizers/fields.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "runtime/error.h"
#include "runtime/files/json.h"

namespace stapes::tokenizer_fields {
namespace {

// Tables are indexed by id, so one wild id must not be able to ask for gigabytes.
constexpr int64_t kMaxTokens = 1 << 22;

dom::element parse(dom::parser& parser, const std::string& json) {
  auto root = parser.parse(json);
  if (root.error() != simdjson::NUMBER_ERROR) return root.value();
  // transformers writes an unlimited model_max_length as an integer of 31 digits, which only the slower parser takes.
  return parser.parse(parse_json_object(json, "with a number out of range").dump());
}

}  // namespace

bool read_json(const AssetReader& assets, const std::string& name, const std::function<void(dom::object)>& read) {
  const std::optional<std::string> bytes = assets(name);
  if (!bytes) return false;
  try {
    dom::parser parser;
    read(parse(parser, *bytes));
  } catch (const simdjson::simdjson_error& error) {
    fail("{}: not a valid tokenizer file: {}", name, error.what());
  } catch (const Error& error) {
    fail("{}: {}", name, error.what());
  }
  return true;
}

std::optional<dom::element> find(dom::object object, std::string_view key) {
  dom::element value;
  if (object[key].get(value) != simdjson::SUCCESS || value.is_null()) return std::nullopt;
  return value;
}

dom::element require(dom::object object, std::string_view key) {
  const auto value = find(object, key);
  if (!value) fail("'{}' is missing", key);
  return *value;
}

bool flag(dom::object object, std::string_view key, bool otherwise) {
  const auto value = find(object, key);
  return value ? static_cast<bool>(*value) : otherwise;
}

std::string string_of(dom::element value) { return std::string(value.get_string().value()); }

void allow_only(dom::object object, std::string_view section, std::string_view key,
                std::initializer_list<std::string_view> supported) {
  const auto value = find(object, key);
  if (!value) return;
  const std::string json = simdjson::minify(*value);
  if (std::ranges::find(supported, json) == supported.end()) {
    fail("{}{} is {:.100}, which is not supported", section, key, json);
  }
}

void set_token(Vocabulary& vocabulary, int64_t id, std::string_view token) {
  if (id < 0 || id >= kMaxTokens) fail("token '{}' has id {}, but ids run from 0 to {}", token, id, kMaxTokens - 1);
  if (id >= std::ssize(vocabulary.tokens)) vocabulary.tokens.resize(id + 1);
  vocabulary.tokens[id] = token;
}

void read_tokens(Vocabulary& vocabulary, dom::object ids) {
  vocabulary.tokens.reserve(ids.size());
  for (const auto [token, id] : ids) set_token(vocabulary, id, token);
  vocabulary.learned = vocabulary.tokens.size();
}

AddedToken parse_token(dom::element json) {
  if (json.is_string()) return {.content = string_of(json)};
  allow_only(json, "an added token's ", "single_word", {"false"});
  return {.content = string_of(require(json, "content")),
          .special = flag(json, "special"),
          .lstrip = flag(json, "lstrip"),
          .rstrip = flag(json, "rstrip"),
          .normalized = flag(json, "normalized", !flag(json, "special"))};
}

void add_token(Vocabulary& vocabulary, int64_t id, AddedToken token) {
  set_token(vocabulary, id, token.content);
  token.id = static_cast<int32_t>(id);
  std::erase_if(vocabulary.added, [&](const AddedToken& other) { return other.id == id; });
  vocabulary.added.push_back(std::move(token));
}

std::pair<std::string, std::string> parse_merge(std::string_view merge) {
  if (std::ranges::count(merge, ' ') != 1) fail("merge '{:.100}' is not two tokens with a space between", merge);
  const size_t space = merge.find(' ');
  return {std::string(merge.substr(0, space)), std::string(merge.substr(space + 1))};
}

}  // namespace stapes::tokenizer_fields
