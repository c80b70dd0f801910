#include "tasks/text/chat.h"

#include <algorithm>
#include <cassert>
#include <nlohmann/json.hpp>

#include "data/regex.h"
#include "data/text.h"
#include "runtime/error.h"
#include "runtime/files/json.h"

namespace stapes {
namespace {

using nlohmann::json;

// Llama 3.2 would put today's date, but the same command must give the same text tomorrow. This is its fallback.
constexpr std::string_view kLlama3Dates = "Cutting Knowledge Date: December 2023\nToday Date: 26 Jul 2024\n\n";

bool has(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

json setting(const AssetReader& assets, std::initializer_list<const char*> files, const char* key) {
  for (const char* file : files) {
    json value = parse_json_object(assets(file).value_or("{}"), file).value(key, json());
    if (!value.is_null()) return value;
  }
  return {};
}

// With the escapes of its string literals undone.
std::string template_of(const AssetReader& assets) {
  const std::optional<std::string> file = assets("chat_template.jinja");
  json source = file ? json(repair_utf8(*file))
                     : setting(assets, {"tokenizer_config.json", "chat_template.json"}, "chat_template");
  if (source.is_array()) {
    const auto named = std::ranges::find_if(
        source, [](const json& entry) { return entry.contains("name") && entry["name"] == "default"; });
    source = named == source.end() ? json() : named->value("template", json());
  }
  if (!source.is_string()) fail("it has no chat template; use a model that was tuned for chat or instructions");
  return replace_all(source.get<std::string>(), "\\n", "\n");
}

std::string token_named(const AssetReader& assets, const char* role, const char* otherwise) {
  json token = setting(assets, {"tokenizer_config.json", "special_tokens_map.json"}, role);
  if (token.is_object()) token = token.value("content", json());
  return token.is_string() ? token.get<std::string>() : otherwise;
}

// Whether every <|marker|> in the template is one of these. Many formats borrow a part of another's.
bool uses_only(std::string_view source, std::string_view markers) {
  bool only = true;
  Regex(R"(<\|\w+\|>|<think>)").for_each_match(source, [&](std::string_view marker) {
    only = only && has(markers, marker);
  });
  return only;
}

std::optional<std::string> default_system_of(std::string_view source) {
  if (has(source, "elif false == true")) return std::nullopt;  // Llama 2's, saved with its default prompt turned off.
  // A whole ChatML turn in one literal, or a literal that is assigned.
  const Regex literal(R"(<\|im_start\|>system\n\K(?:(?!['"]\s*[+~}]|\{\{|\{%)[^<])+(?=<\|im_end\|>))"
                      R"(|system_message = '\K(?:[^'\\]|\\.)++|system_message = "\K(?:[^"\\]|\\.)++)");
  std::optional<std::string> system;
  literal.for_each_match(source, [&](std::string_view text) {
    if (!system) system = replace_all(replace_all(text, "\\'", "'"), "\\\"", "\"");
  });
  return system;
}

}  // namespace

// Text is gathered up to the next special token, since a tokenizer may join the format's text with the chat's.
class ChatFormat::Writer {
 public:
  explicit Writer(const Tokenizer& tokenizer) : tokenizer_(tokenizer) {}

  Writer& text(std::string_view text) {
    pending_ += text;
    return *this;
  }

  // A token if the tokenizer has it as one, and otherwise text.
  Writer& marker(std::string_view marker) {
    const std::vector<int32_t> ids = tokenizer_.encode(marker);
    if (ids.size() != 1) return text(marker);
    flush();
    ids_.push_back(ids.front());
    return *this;
  }

  std::vector<int32_t> finish() {
    flush();
    return std::move(ids_);
  }

 private:
  void flush() {
    std::ranges::copy(tokenizer_.encode(pending_, {.special_as_text = true, .after_special = !ids_.empty()}),
                      std::back_inserter(ids_));
    pending_.clear();
  }

  const Tokenizer& tokenizer_;
  std::string pending_;
  std::vector<int32_t> ids_;
};

ChatFormat::Kind ChatFormat::recognize(std::string_view source) {
  if (has(source, "<|im_start|>assistant\n") && uses_only(source, "<|im_start|><|im_end|>")) return Kind::chatml;
  if (has(source, "<|start_header_id|>") &&
      uses_only(source, "<|begin_of_text|><|start_header_id|><|end_header_id|><|eot_id|><|eom_id|><|python_tag|>")) {
    return Kind::llama3;
  }
  if (has(source, "bos_token + '[INST] '") && has(source, "<<SYS>>") && uses_only(source, "")) return Kind::llama2;
  if (has(source, "<|user|>\n") && has(source, "eos_token }}\n") &&
      uses_only(source, "<|system|><|user|><|assistant|>")) {
    return Kind::zephyr;
  }
  fail("its chat template is not one of ChatML, Llama 2, Llama 3 and Zephyr: {:.120}", json_quote(source));
}

ChatFormat::ChatFormat(const AssetReader& assets, const Tokenizer& tokenizer) : tokenizer_(tokenizer) {
  const std::string source = template_of(assets);
  kind_ = recognize(source);
  if (has(source, "bos_token")) start_ = token_named(assets, "bos_token", "<s>");
  if (has(source, "<|begin_of_text|>")) start_ = "<|begin_of_text|>";
  end_of_turn_ = kind_ == Kind::chatml   ? "<|im_end|>"
                 : kind_ == Kind::llama3 ? "<|eot_id|>"
                                         : token_named(assets, "eos_token", "</s>");
  default_system_ = default_system_of(source);
  states_date_ = has(source, "Cutting Knowledge Date: December 2023");
  trims_ = has(source, "| trim") || has(source, "|trim") || has(source, ".strip()");
}

// Without content, the turn is left open.
void ChatFormat::write_turn(Writer& writer, std::string_view role, std::optional<std::string_view> content) const {
  if (kind_ == Kind::chatml) writer.marker("<|im_start|>").text(role).text("\n");
  if (kind_ == Kind::llama3) writer.marker("<|start_header_id|>").text(role).marker("<|end_header_id|>").text("\n\n");
  if (kind_ == Kind::zephyr) writer.marker(fmt::format("<|{}|>", role)).text("\n");
  if (!content) return;
  if (states_date_ && role == "system") writer.text(kLlama3Dates);
  writer.text(trims_ ? trim(*content) : *content).marker(end_of_turn_).text(kind_ == Kind::llama3 ? "" : "\n");
}

void ChatFormat::write_llama2(Writer& writer, const std::optional<std::string>& system,
                              std::span<const std::string> turns) const {
  for (size_t i = 0; i < turns.size(); ++i) {
    const std::string content =
        i == 0 && system ? fmt::format("<<SYS>>\n{}\n<</SYS>>\n\n{}", *system, turns[i]) : turns[i];
    if (i % 2 == 0) {
      writer.marker(start_).marker("[INST]").text(" ").text(trim(content)).text(" ").marker("[/INST]");
    } else {
      writer.text(" ").text(trim(content)).text(" ").marker(end_of_turn_);
    }
  }
}

std::vector<int32_t> ChatFormat::prompt(const Chat& chat) const {
  assert(chat.turns.size() % 2 == 1);
  for (const std::string& turn : chat.turns) {
    if (const auto at = find_invalid_utf8(turn)) fail("the text is not valid UTF-8 at byte {}", *at);
  }
  const std::optional<std::string> system = chat.system ? chat.system : default_system_;
  Writer writer(tokenizer_);
  if (kind_ == Kind::llama2) {
    write_llama2(writer, system, chat.turns);
    return writer.finish();
  }
  writer.marker(start_);
  if (system || states_date_) write_turn(writer, "system", system.value_or(""));
  for (size_t i = 0; i < chat.turns.size(); ++i) write_turn(writer, i % 2 == 0 ? "user" : "assistant", chat.turns[i]);
  write_turn(writer, "assistant", std::nullopt);
  return writer.finish();
}

void ChatFormat::add_end_of_turn(std::vector<int32_t>& end_tokens) const {
  const std::vector<int32_t> ids = tokenizer_.encode(end_of_turn_);
  if (ids.size() == 1 && std::ranges::count(end_tokens, ids.front()) == 0) end_tokens.push_back(ids.front());
}

}  // namespace stapes
