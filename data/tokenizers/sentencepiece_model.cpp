// Turns SentencePiece's own file into merge rules, as transformers does when it makes a fast tokenizer of it.
#include <sentencepiece_processor.h>

#include <algorithm>
#include <cmath>
#include <tuple>

#include "data/text.h"
#include "data/tokenizers/fields.h"
#include "data/tokenizers/token_ids.h"
#include "runtime/error.h"

namespace stapes::tokenizer_fields {
namespace {

using Processor = sentencepiece::SentencePieceProcessor;

// The library tells neither a model's type nor that a piece is user-defined. But only a Unigram model can list several
// encodings, and the scores of learned pieces count down from -0, while user-defined ones have +0.
bool is_unigram(const Processor& model) {
  std::vector<std::vector<int>> encodings;
  return model.NBestEncode("a", 2, &encodings).ok();
}

bool is_user_defined(const Processor& model, int id) {
  const float score = model.GetScore(id);
  return score == 0 && !std::signbit(score) && !model.IsByte(id) && !model.IsUnknown(id) && !model.IsUnused(id);
}

// Every way to make a piece of two others: the best score first, then the longest left part.
std::vector<std::pair<std::string, std::string>> merges_of(const Processor& model, const Vocabulary& vocabulary) {
  struct Merge {
    std::tuple<float, size_t, size_t> priority;
    std::string_view left, right;
  };
  const TokenIds ids(vocabulary);
  std::vector<Merge> merges;
  for (int id = 0; id < model.GetPieceSize(); ++id) {
    const std::string_view piece = vocabulary.tokens[id];
    const std::vector<std::string_view> letters = characters(piece);
    for (size_t cut = 1; cut < letters.size(); ++cut) {
      const size_t size = letters[cut].data() - piece.data();
      const Merge merge{{model.GetScore(id), cut, letters.size() - cut}, piece.substr(0, size), piece.substr(size)};
      if (ids.find(merge.left) && ids.find(merge.right)) merges.push_back(merge);
    }
  }
  std::ranges::stable_sort(merges, std::greater{}, &Merge::priority);
  std::vector<std::pair<std::string, std::string>> pairs;
  pairs.reserve(merges.size());
  for (const Merge& merge : merges) pairs.emplace_back(merge.left, merge.right);
  return pairs;
}

}  // namespace

TokenizerFiles read_sentencepiece_model(std::string_view bytes) {
  Processor model;
  if (!model.LoadFromSerializedProto(bytes).ok()) fail("not a SentencePiece model");
  if (is_unigram(model)) fail("it is a Unigram model, which is not supported");

  TokenizerFiles files;
  for (int id = 0; id < model.GetPieceSize(); ++id) {
    const std::string& piece = model.IdToPiece(id);
    if (find_invalid_utf8(piece) || std::isnan(model.GetScore(id))) fail("piece {} is damaged", id);
    set_token(files.vocabulary, id, piece);
    if (model.IsControl(id) || is_user_defined(model, id)) {
      add_token(files.vocabulary, id, {.content = piece, .special = model.IsControl(id)});
    }
  }
  files.vocabulary.learned = files.vocabulary.tokens.size();
  files.rules = SentencePieceRules{.bpe = {.merges = merges_of(model, files.vocabulary),
                                           .unknown_token = model.IdToPiece(model.unk_id()),
                                           .fuses_unknown = true}};
  return files;
}

}  // namespace stapes::tokenizer_fields
