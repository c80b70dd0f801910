#include "tasks/text/bertscore.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>
#include <unordered_map>

#include "data/text.h"
#include "runtime/error.h"
#include "runtime/files/hasher.h"
#include "runtime/files/json.h"

namespace stapes {
namespace {

constexpr size_t kCpuBatchTokens = 512;
constexpr size_t kGpuBatchTokens = 8192;

// The package's choices, and its mean F1 of unrelated English sentences.
struct Published {
  std::string_view name;
  std::string_view model_type;
  int layers;
  int layer;
  std::optional<double> baseline;
};
constexpr Published kPublished[] = {{"roberta-large", "roberta", 24, 17, 0.83122575},
                                    {"roberta-base", "roberta", 12, 10, 0.814463},
                                    {"distilroberta-base", "roberta", 6, 5},
                                    {"bert-large-uncased", "bert", 24, 18},
                                    {"bert-base-uncased", "bert", 12, 9, 0.35219112}};

int layer_of(const Model& model, const BertScoreOptions& options) {
  const int layers = model.text_encoder().layers;
  if (options.layer) {
    if (*options.layer < 0 || *options.layer > layers) {
      fail<UsageError>("{}: there is no layer {} for BERTScore; it has 0 to {}", model.name(), *options.layer, layers);
    }
    return *options.layer;
  }
  const std::string type = model.file().json("config").value("model_type", "");
  for (const Published& published : kPublished) {
    if (published.model_type == type && published.layers == layers) return published.layer;
  }
  return layers;
}

std::optional<double> baseline_of(const Model& model, int layer, const BertScoreOptions& options) {
  if (options.baseline) {
    if (!std::isfinite(*options.baseline) || std::abs(*options.baseline) >= 1) {
      fail<UsageError>("the BERTScore baseline is {}, expected a number between -1 and 1", *options.baseline);
    }
    return options.baseline;
  }
  const std::string name = std::filesystem::path(model.file().text("source")).filename();
  for (const Published& published : kPublished) {
    if (published.name == name && published.layer == layer && published.baseline) return published.baseline;
  }
  if (options.rescale) {
    fail<UsageError>("{}: no BERTScore baseline is known for its layer {}; give one to rescale by", model.name(),
                     layer);
  }
  return std::nullopt;
}

size_t max_tokens_of(const Model& model) {
  const auto config = parse_json_object(model.file().asset("tokenizer_config.json").value_or("{}"), model.name());
  const double positions = model.text_encoder().max_positions;
  const nlohmann::json stated = config.value("model_max_length", nlohmann::json());
  return static_cast<size_t>(stated.is_number() ? std::clamp(stated.get<double>(), 0.0, positions) : positions);
}

Graph states_graph(const TextEncoder& encoder, int layer) {
  Graph g;
  const Value tokens = g.input("tokens", {Axis::input("tokens"), 1, DType::i32});
  const Value positions = g.input("positions", {Axis::input("tokens"), 1, DType::i32});
  g.output("states", encoder.states(g, tokens, positions)[layer]);
  return g;
}

// Sums in any order, which lets the compiler use vectors.
float dot(std::span<const float> a, std::span<const float> b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0F);
}

}  // namespace

BertScorer::BertScorer(const Context& context, const BertScoreOptions& options)
    : model_(context, options.model),
      tokenizer_(tokenizer_of(model_.file())),
      frame_(tokenizer_->framed({})),
      max_tokens_(max_tokens_of(model_)),
      layer_(layer_of(model_, options)),
      baseline_(baseline_of(model_, layer_, options)),
      rescales_(options.rescale || options.baseline),
      program_(model_.backend(), states_graph(model_.text_encoder(), layer_), model_.precision(Precision::f16)) {
  if (max_tokens_ <= frame_.size())
    fail("{}: it reads only {} tokens, which leaves none for a text", model_.name(), max_tokens_);
  program_.bind(model_.weights());
}

std::vector<int32_t> BertScorer::tokens_of(std::string_view text) const {
  std::vector<int32_t> tokens = tokenizer_->encode(trim(text), {.as_continuation = true});
  tokens.resize(std::min(tokens.size(), max_tokens_ - frame_.size()));
  if (tokens.empty()) return tokens;  // It scores 0, so it needs no vectors.
  tokens = tokenizer_->framed(std::move(tokens));
  if (const int32_t largest = std::ranges::max(tokens); largest >= model_.text_encoder().vocabulary) {
    fail("{}: its tokenizer gives the token {}, but its vocabulary has only {}", model_.name(), largest,
         model_.text_encoder().vocabulary);
  }
  return tokens;
}

void BertScorer::encode(std::span<Text> texts) {
  std::vector<int32_t> lengths;
  std::vector<int32_t> tokens;
  std::vector<int32_t> positions;
  for (const Text& text : texts) {
    if (!text.tokens.empty()) lengths.push_back(static_cast<int32_t>(text.tokens.size()));
    tokens.insert(tokens.end(), text.tokens.begin(), text.tokens.end());
    for (int32_t position = 0; position < std::ssize(text.tokens); ++position) positions.push_back(position);
  }
  if (tokens.empty()) return;
  program_.set_lengths("tokens", lengths);
  program_.feed("tokens", tokens);
  program_.feed("positions", positions);
  program_.run();

  std::vector<float> states = program_.read<float>("states");
  const size_t width = model_.text_encoder().width;
  for (size_t row = 0; row < tokens.size(); ++row) {
    const std::span<float> vector = std::span(states).subspan(row * width, width);
    const float length = std::sqrt(dot(vector, vector));
    if (!std::isfinite(length)) blaming(model_.name(), [&] { program_.explain_non_finite(); });
    for (float& value : vector) value /= std::max(length, std::numeric_limits<float>::min());
  }
  std::span<const float> left = states;
  for (Text& text : texts) {
    const std::span<const float> own = left.first(text.tokens.size() * width);
    text.vectors.assign(own.begin(), own.end());
    left = left.subspan(own.size());
  }
}

double BertScorer::f1(const Text& hypothesis, const Text& reference) const {
  const size_t width = model_.text_encoder().width;
  std::vector<float> best_for_hypothesis(hypothesis.tokens.size(), -1);
  std::vector<float> best_for_reference(reference.tokens.size(), -1);
  for (size_t h = 0; h < hypothesis.tokens.size(); ++h) {
    for (size_t r = 0; r < reference.tokens.size(); ++r) {
      const float cosine = dot(std::span(hypothesis.vectors).subspan(h * width, width),
                               std::span(reference.vectors).subspan(r * width, width));
      best_for_hypothesis[h] = std::max(best_for_hypothesis[h], cosine);
      best_for_reference[r] = std::max(best_for_reference[r], cosine);
    }
  }
  const auto mean = [&](const Text& text, std::span<const float> best) {
    double sum = 0;
    int count = 0;
    for (size_t i = 0; i < best.size(); ++i) {
      if (std::ranges::find(frame_, text.tokens[i]) != frame_.end()) continue;
      sum += best[i];
      ++count;
    }
    return count > 0 ? sum / count : 0;
  };
  const double precision = mean(hypothesis, best_for_hypothesis);
  const double recall = mean(reference, best_for_reference);
  return precision * recall == 0 || precision + recall == 0 ? 0 : 2 * precision * recall / (precision + recall);
}

std::vector<double> BertScorer::score(std::span<const TextPair> pairs, Reporter& reporter) {
  std::unordered_map<std::string_view, size_t> numbers;
  std::vector<Text> texts;  // in order of first use
  for (size_t i = 0; i < pairs.size(); ++i) {
    for (const std::string_view text : {pairs[i].hypothesis, pairs[i].reference}) {
      const auto [entry, is_new] = numbers.try_emplace(text, texts.size());
      if (is_new) texts.push_back({.tokens = tokens_of(text)});
      texts[entry->second].last_pair = i;
    }
  }

  const size_t batch_tokens = model_.backend().is_host() ? kCpuBatchTokens : kGpuBatchTokens;
  std::vector<double> scores;
  size_t encoded = 0;
  for (size_t i = 0; i < pairs.size(); ++i) {
    const size_t hypothesis = numbers[pairs[i].hypothesis];
    const size_t reference = numbers[pairs[i].reference];
    while (encoded <= std::max(hypothesis, reference)) {
      if (reporter.should_stop()) throw Interrupted("interrupted");
      const size_t first = encoded;
      for (size_t tokens = 0; encoded < texts.size() && tokens < batch_tokens; ++encoded)
        tokens += texts[encoded].tokens.size();
      encode(std::span(texts).subspan(first, encoded - first));
      reporter.progress("BERTScore", static_cast<double>(encoded) / static_cast<double>(texts.size()),
                        fmt::format("{} of {} texts", encoded, texts.size()));
    }
    const double baseline = rescales_ ? baseline_.value_or(0) : 0;
    scores.push_back((f1(texts[hypothesis], texts[reference]) - baseline) / (1 - baseline));
    for (const size_t number : {hypothesis, reference}) {
      if (texts[number].last_pair == i) texts[number] = Text();
    }
  }
  return scores;
}

std::optional<double> BertScorer::score_at(double fraction) const {
  if (!baseline_) return std::nullopt;
  return rescales_ ? fraction : *baseline_ + fraction * (1 - *baseline_);
}

std::string BertScorer::description() const {
  return fmt::format("{}, layer {}, {}", model_.name(), layer_,
                     rescales_ ? fmt::format("rescaled from {}", baseline_.value_or(0)) : "not rescaled");
}

std::string BertScorer::fingerprint() const {
  return Hasher()
      .field(model_.fingerprint())
      .field(layer_)
      .field(fmt::format("{}", rescales_ ? baseline_.value_or(0) : 0))
      .hex();
}

}  // namespace stapes
