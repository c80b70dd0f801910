// Lays a conversation out as a chat model was trained to see it.
#pragma once

#include "data/tokenizer.h"

namespace stapes {

struct Chat {
  std::optional<std::string> system;  // by default the template's own, if it has one
  std::vector<std::string> turns;  // the user's and the assistant's by turns, from the user's first to the user's last
};

// It recognizes the checkpoint's chat template as ChatML, Llama 2, Llama 3 or Zephyr, and does not run it.
class ChatFormat {
 public:
  // No template, or any other, is an Error. The tokenizer must outlive the format.
  ChatFormat(const AssetReader& assets, const Tokenizer& tokenizer);

  // Ready for the assistant's answer. What the chat says stays text, even if it spells a special token.
  std::vector<int32_t> prompt(const Chat& chat) const;
  // Adds the token that ends the assistant's turn, which some generation configs leave out.
  void add_end_of_turn(std::vector<int32_t>& end_tokens) const;

 private:
  enum class Kind : uint8_t { chatml, llama2, llama3, zephyr };
  class Writer;

  static Kind recognize(std::string_view source);
  void write_turn(Writer& writer, std::string_view role, std::optional<std::string_view> content) const;
  void write_llama2(Writer& writer, const std::optional<std::string>& system, std::span<const std::string> turns) const;

  const Tokenizer& tokenizer_;
  Kind kind_;
  std::string start_;  // empty if the template has no start token
  std::string end_of_turn_;
  std::optional<std::string> default_system_;
  bool states_date_ = false;
  bool trims_ = false;
};

}  // namespace stapes
