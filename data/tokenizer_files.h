// What the files of a Hugging Face tokenizer say, with every option that we do not implement already refused.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "data/added_tokens.h"
#include "data/tokenizer.h"

namespace stapes {

struct Vocabulary {
  std::vector<std::string> tokens;  // By id, added ones included. An unused id has an empty string.
  std::vector<AddedToken> added;
  bool clean_up_spaces = false;
};

struct BpeFiles {
  Vocabulary vocabulary;
  std::vector<std::pair<std::string, std::string>> merges;  // The first is applied first.
  bool add_prefix_space = false;
};

struct CtcFiles {
  Vocabulary vocabulary;
  std::string pad_token, unknown_token, word_delimiter;
  std::string word_delimiter_text;
  bool lower_case = false;
};

BpeFiles read_bpe_files(const AssetReader& assets);
CtcFiles read_ctc_files(const AssetReader& assets);

// What transformers does to decoded text under clean_up_tokenization_spaces.
std::string clean_up_spaces(std::string text);

}  // namespace stapes
