// The characters of a CTC head, decoded as Wav2Vec2CTCTokenizer does it.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "data/tokenizer.h"

namespace stapes {

class CtcVocabulary {
 public:
  // Reads vocab.json, with tokenizer_config.json, special_tokens_map.json and added_tokens.json where present.
  explicit CtcVocabulary(const AssetReader& assets);

  // The best id of each frame to the ids that are spoken: repeats merge, then blanks drop.
  std::vector<int32_t> collapse(std::span<const int32_t> frame_ids) const;
  // The best id of each frame to text. It collapses them itself.
  std::string decode(std::span<const int32_t> frame_ids) const;

  int32_t blank() const { return blank_; }
  int32_t size() const { return static_cast<int32_t>(texts_.size()); }

 private:
  std::vector<std::string> texts_;  // By id, with the word delimiter already a space.
  int32_t unknown_ = 0;
  int32_t blank_ = 0;
  bool lower_case_ = false;
  bool clean_up_spaces_ = false;
};

}  // namespace stapes
