// BERTScore F1, as the bert-score package computes it without idf weights.
#pragma once

#include "runtime/program.h"
#include "tasks/model.h"

namespace stapes {

struct BertScoreOptions {
  std::string model = "FacebookAI/roberta-large";
  std::optional<int> layer;        // counted from 1; by default the package's choice for a model of that kind and depth
  bool rescale = false;            // by the package's baseline, which is known for three models at their default layers
  std::optional<double> baseline;  // rescales by this one
};

struct TextPair {
  std::string_view hypothesis, reference;
};

class BertScorer {
 public:
  BertScorer(const Context& context, const BertScoreOptions& options);

  // Encodes each distinct text once, in batches, and keeps its vectors only until its last pair.
  std::vector<double> score(std::span<const TextPair> pairs, Reporter& reporter);

  // The score that lies this far from that of unrelated sentences (0) to that of equal ones (1), if the former is
  // known.
  std::optional<double> score_at(double fraction) const;
  // Such as "FacebookAI/roberta-large, layer 17, not rescaled".
  std::string description() const;
  std::string fingerprint() const;

 private:
  struct Text {
    std::vector<int32_t> tokens;
    std::vector<float> vectors;  // [tokens, width], each of length 1
    size_t last_pair = 0;
  };

  std::vector<int32_t> tokens_of(std::string_view text) const;
  void encode(std::span<Text> texts);
  double f1(const Text& hypothesis, const Text& reference) const;

  Model model_;
  std::unique_ptr<Tokenizer> tokenizer_;
  std::vector<int32_t> frame_;  // the start and end tokens, which can be matched but have no weight
  size_t max_tokens_;
  int layer_;
  std::optional<double> baseline_;
  bool rescales_;
  Program program_;
};

}  // namespace stapes
