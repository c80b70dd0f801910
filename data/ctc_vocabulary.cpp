#include "data/ctc_vocabulary.h"

#include <algorithm>

#include "data/text.h"
#include "data/tokenizers/files.h"
#include "runtime/error.h"

namespace stapes {

CtcVocabulary::CtcVocabulary(const AssetReader& assets) {
  CtcFiles files = read_ctc_files(assets);
  texts_ = std::move(files.vocabulary.tokens);
  const auto id_of = [&](const std::string& token) {
    const auto found = std::ranges::find(texts_, token);
    if (found == texts_.end()) fail("vocab.json: there is no token '{}'", token);
    return static_cast<int32_t>(found - texts_.begin());
  };
  blank_ = id_of(files.pad_token);
  unknown_ = id_of(files.unknown_token);
  std::ranges::replace(texts_, std::string(), files.unknown_token);
  std::ranges::replace(texts_, files.word_delimiter, files.word_delimiter_text);
  lower_case_ = files.lower_case;
  clean_up_spaces_ = files.vocabulary.clean_up_spaces;
}

std::vector<int32_t> CtcVocabulary::collapse(std::span<const int32_t> frame_ids) const {
  std::vector<int32_t> spoken;
  int32_t previous = blank_;
  for (int32_t id : frame_ids) {
    if (id < 0 || id >= size()) id = unknown_;
    if (id != previous && id != blank_) spoken.push_back(id);
    previous = id;
  }
  return spoken;
}

std::string CtcVocabulary::decode(std::span<const int32_t> frame_ids) const {
  std::string spelled;
  for (const int32_t id : collapse(frame_ids)) spelled += texts_[id];
  std::string text(trim(spelled));
  if (lower_case_) text = lower_case(text);
  return clean_up_spaces_ ? clean_up_spaces(std::move(text)) : text;
}

}  // namespace stapes
