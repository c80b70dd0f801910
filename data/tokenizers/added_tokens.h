// Tokens that are matched whole, before a tokenizer's own model sees the text.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace stapes {

struct AddedToken {
  std::string content;
  int32_t id = 0;
  bool special = false;
  bool lstrip = false;  // It swallows the white space before it.
  bool rstrip = false;
  bool normalized = false;  // It is looked for in normalized text, after the tokens that are not.
};

class AddedTokenSplitter {
 public:
  // An added token, or a run of text between them.
  struct Piece {
    std::string_view text;
    std::optional<int32_t> id;
  };

  explicit AddedTokenSplitter(std::span<const AddedToken> tokens);

  std::vector<Piece> split(std::string_view text, bool special_as_text) const;

 private:
  const AddedToken* longest_at(std::string_view text) const;

  std::array<std::vector<AddedToken>, 256> by_first_byte_;  // Longest first.
};

}  // namespace stapes
