#include "data/tokenizers/added_tokens.h"

#include <algorithm>

#include "data/text.h"

namespace stapes {

AddedTokenSplitter::AddedTokenSplitter(std::span<const AddedToken> tokens) {
  for (const AddedToken& token : tokens) {
    if (!token.content.empty()) by_first_byte_[static_cast<unsigned char>(token.content[0])].push_back(token);
  }
  for (auto& bucket : by_first_byte_) {
    std::ranges::sort(bucket, std::greater{}, [](const AddedToken& token) { return token.content.size(); });
  }
}

const AddedToken* AddedTokenSplitter::longest_at(std::string_view text) const {
  for (const AddedToken& token : by_first_byte_[static_cast<unsigned char>(text[0])]) {
    if (text.starts_with(token.content)) return &token;
  }
  return nullptr;
}

std::vector<AddedTokenSplitter::Piece> AddedTokenSplitter::split(std::string_view text, bool special_as_text) const {
  std::vector<Piece> pieces;
  for (size_t at = 0; at < text.size();) {
    const AddedToken* token = longest_at(text.substr(at));
    if (!token || (token->special && special_as_text)) {
      at += token ? token->content.size() : 1;
      continue;
    }
    const std::string_view before = token->lstrip ? trim_end(text.substr(0, at), is_unicode_space) : text.substr(0, at);
    if (!before.empty()) pieces.push_back({.text = before});
    pieces.push_back({.id = token->id});
    text.remove_prefix(at + token->content.size());
    if (token->rstrip) text = trim_start(text, is_unicode_space);
    at = 0;
  }
  if (!text.empty()) pieces.push_back({.text = text});
  return pieces;
}

}  // namespace stapes
