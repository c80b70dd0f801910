#include "data/tokenizer_files.h"

#include <simdjson.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <nlohmann/json.hpp>

#include "data/text.h"
#include "runtime/error.h"
#include "runtime/files/json.h"

namespace stapes {
namespace {

namespace dom = simdjson::dom;

// Tables are indexed by id, so one wild id must not be able to ask for gigabytes.
constexpr int64_t kMaxTokens = 1 << 22;

dom::element parse(dom::parser& parser, const std::string& json) {
  auto root = parser.parse(json);
  if (root.error() != simdjson::NUMBER_ERROR) return root.value();
  // transformers writes an unlimited model_max_length as an integer of 31 digits, which only the slower parser takes.
  return parser.parse(parse_json_object(json, "with a number out of range").dump());
}

// Calls `read` on the asset if it exists, and puts the asset's name before any error.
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

// Absent and null mean the same in these files.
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

bool flag(dom::object object, std::string_view key, bool otherwise = false) {
  const auto value = find(object, key);
  return value ? static_cast<bool>(*value) : otherwise;
}

std::string string_of(dom::element value) { return std::string(value.get_string().value()); }

// Refuses an option unless it is absent, null, or one of the JSON values listed.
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
}

// A token is written as its text, or as an object with options.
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

// A token that is in no vocabulary takes the next free id.
void make_special(Vocabulary& vocabulary, AddedToken token) {
  const auto added = std::ranges::find(vocabulary.added, token.content, &AddedToken::content);
  if (added != vocabulary.added.end()) {
    added->special = true;
  } else if (!token.content.empty()) {
    const int64_t id = std::ranges::find(vocabulary.tokens, token.content) - vocabulary.tokens.begin();
    token.special = true;
    add_token(vocabulary, id, std::move(token));
  }
}

// Tokens by their role, such as "pad_token".
using Roles = std::map<std::string, AddedToken>;

// Applies the three settings files on top of a vocabulary. `roles` starts with the tokenizer class's defaults.
void read_added_tokens(const AssetReader& assets, Vocabulary& vocabulary, Roles& roles) {
  // In the order in which transformers hands out new ids.
  static constexpr std::array kRoles = {"bos_token", "eos_token", "unk_token",  "sep_token",
                                        "pad_token", "cls_token", "mask_token", "word_delimiter_token"};
  std::vector<AddedToken> additional;
  const auto read_roles = [&](dom::object settings) {
    for (const char* role : kRoles) {
      if (const auto token = find(settings, role)) roles[role] = parse_token(*token);
    }
    if (const auto tokens = find(settings, "additional_special_tokens")) {
      for (const dom::element token : dom::array(*tokens)) additional.push_back(parse_token(token));
    }
  };

  bool config_is_complete = false;  // A config with added_tokens_decoder supersedes the two older files.
  read_json(assets, "tokenizer_config.json", [&](dom::object config) {
    allow_only(config, "", "split_special_tokens", {"false"});
    vocabulary.clean_up_spaces = flag(config, "clean_up_tokenization_spaces");
    read_roles(config);
    const auto tokens = find(config, "added_tokens_decoder");
    if (!tokens) return;
    config_is_complete = true;
    for (const auto [digits, token] : dom::object(*tokens)) {
      int64_t id = -1;
      std::from_chars(digits.data(), digits.data() + digits.size(), id);
      add_token(vocabulary, id, parse_token(token));
    }
  });
  if (!config_is_complete) {
    read_json(assets, "special_tokens_map.json", read_roles);
    read_json(assets, "added_tokens.json", [&](dom::object ids) {
      for (const auto [content, id] : ids) {
        if (std::ranges::find(vocabulary.added, content, &AddedToken::content) != vocabulary.added.end()) continue;
        AddedToken token{.content = std::string(content), .normalized = true};
        for (const auto& [role, described] : roles) {
          if (described.content == content) token = described;
        }
        add_token(vocabulary, id, std::move(token));
      }
    });
  }

  for (const char* role : kRoles) {
    if (roles.contains(role)) make_special(vocabulary, roles[role]);
  }
  for (const AddedToken& token : additional) make_special(vocabulary, token);
}

std::pair<std::string, std::string> parse_merge(std::string_view merge) {
  if (std::ranges::count(merge, ' ') != 1) fail("merge '{:.100}' is not two tokens with a space between", merge);
  const size_t space = merge.find(' ');
  return {std::string(merge.substr(0, space)), std::string(merge.substr(space + 1))};
}

// Truncation, padding and the post-processor are not looked at: none changes a plain text's ids.
void read_tokenizer_json(dom::object root, BpeFiles& files) {
  const dom::object model = require(root, "model");
  allow_only(model, "model.", "type", {R"("BPE")"});
  allow_only(model, "model.", "dropout", {"0", "0.0"});
  for (const char* key : {"unk_token", "continuing_subword_prefix", "end_of_word_suffix"}) {
    allow_only(model, "model.", key, {R"("")"});
  }
  for (const char* key : {"byte_fallback", "ignore_merges"}) allow_only(model, "model.", key, {"false"});
  allow_only(root, "", "normalizer", {});
  allow_only(require(root, "pre_tokenizer"), "pre_tokenizer.", "type", {R"("ByteLevel")"});
  allow_only(require(root, "pre_tokenizer"), "pre_tokenizer.", "use_regex", {"true"});
  allow_only(require(root, "decoder"), "decoder.", "type", {R"("ByteLevel")"});

  read_tokens(files.vocabulary, require(model, "vocab"));
  const dom::array merges = require(model, "merges");
  files.merges.reserve(merges.size());
  for (const dom::element merge : merges) {
    files.merges.push_back(merge.is_string() ? parse_merge(merge)
                                             : std::pair(string_of(merge.at(0)), string_of(merge.at(1))));
  }
  if (const auto tokens = find(root, "added_tokens")) {
    for (const dom::element token : dom::array(*tokens)) {
      add_token(files.vocabulary, require(token, "id"), parse_token(token));
    }
  }
}

void read_merges_txt(std::string_view text, BpeFiles& files) {
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.starts_with("#version") || trim(line).empty()) continue;
    try {
      files.merges.push_back(parse_merge(trim(line)));
    } catch (const Error& error) {
      fail("merges.txt: {}", error.what());
    }
  }
}

}  // namespace

BpeFiles read_bpe_files(const AssetReader& assets) {
  BpeFiles files;
  if (!read_json(assets, "tokenizer.json", [&](dom::object root) { read_tokenizer_json(root, files); })) {
    const std::optional<std::string> merges = assets("merges.txt");
    if (!merges || !read_json(assets, "vocab.json", [&](dom::object ids) { read_tokens(files.vocabulary, ids); })) {
      fail("there is no tokenizer: expected tokenizer.json, or vocab.json and merges.txt");
    }
    read_merges_txt(*merges, files);
  }

  Roles roles;
  const AddedToken end_of_text{.content = "<|endoftext|>"};  // GPT-2's files leave it to the tokenizer class.
  if (std::ranges::count(files.vocabulary.tokens, end_of_text.content) > 0) roles["unk_token"] = end_of_text;
  read_added_tokens(assets, files.vocabulary, roles);
  // transformers overwrites what tokenizer.json says with this setting, even when it is absent.
  read_json(assets, "tokenizer_config.json",
            [&](dom::object config) { files.add_prefix_space = flag(config, "add_prefix_space"); });
  return files;
}

CtcFiles read_ctc_files(const AssetReader& assets) {
  CtcFiles files{.word_delimiter_text = " "};
  std::optional<std::string> language;  // A multilingual vocab.json holds one vocabulary for each.
  read_json(assets, "tokenizer_config.json", [&](dom::object config) {
    files.lower_case = flag(config, "do_lower_case");
    if (const auto text = find(config, "replace_word_delimiter_char")) files.word_delimiter_text = string_of(*text);
    if (const auto name = find(config, "target_lang")) language = string_of(*name);
  });
  const bool found = read_json(assets, "vocab.json", [&](dom::object ids) {
    read_tokens(files.vocabulary, language ? dom::object(require(ids, *language)) : ids);
  });
  if (!found) fail("vocab.json is missing, and a CTC head cannot spell without it");

  Roles roles = {{"bos_token", {"<s>"}},
                 {"eos_token", {"</s>"}},
                 {"unk_token", {"<unk>"}},
                 {"pad_token", {"<pad>"}},
                 {"word_delimiter_token", {"|"}}};
  read_added_tokens(assets, files.vocabulary, roles);
  files.pad_token = roles["pad_token"].content;
  files.unknown_token = roles["unk_token"].content;
  files.word_delimiter = roles["word_delimiter_token"].content;
  return files;
}

std::string clean_up_spaces(std::string text) {
  for (const std::string_view spaced : {" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're"}) {
    text = replace_all(text, spaced, trim(spaced));
  }
  return text;
}

}  // namespace stapes
