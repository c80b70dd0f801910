#include "tasks/decoding/search_settings.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "models/config.h"
#include "runtime/error.h"

namespace stapes {

SearchSettings read_search_settings(const nlohmann::json& generation_config, int prompt_tokens) {
  const Config config(generation_config);
  for (const char* key : {"bad_words_ids", "begin_suppress_tokens", "exponential_decay_length_penalty",
                          "force_words_ids", "forced_bos_token_id", "forced_eos_token_id", "guidance_scale", "min_p",
                          "penalty_alpha", "sequence_bias", "stop_strings", "suppress_tokens"}) {
    if (!config.has(key) || generation_config[key] != nlohmann::json::array()) config.expect(key, "null");
  }
  for (const char* key : {"num_beam_groups", "typical_p"}) config.expect(key, "1");
  for (const char* key : {"epsilon_cutoff", "eta_cutoff"}) config.expect(key, "0");
  config.expect("renormalize_logits", "false");

  const auto count = [&](const char* key, int fallback) { return config.integer(key, fallback, 0, Config::kMaxSize); };
  SearchSettings s;
  s.beams = config.integer("num_beams", 1, 1, SearchSettings::kMaxBeams);
  s.kind = config.flag("do_sample", false) ? SearchKind::sample : s.beams > 1 ? SearchKind::beam : SearchKind::greedy;
  if (s.kind == SearchKind::sample) config.expect("num_beams", "1");
  // transformers takes its own default, 20, to mean new tokens, and any other length to count the prompt.
  if (const int length = count("max_length", 20); length != 20) s.max_tokens = std::max(1, length - prompt_tokens);
  s.max_tokens = config.size("max_new_tokens", s.max_tokens);
  s.min_tokens = count("min_new_tokens", std::max(0, count("min_length", 0) - prompt_tokens));
  s.length_penalty = config.number("length_penalty", 1);
  if (config.has("early_stopping") && generation_config["early_stopping"] == "never") {
    s.beam_stop = BeamStop::impossible;
  } else if (config.flag("early_stopping", false)) {
    s.beam_stop = BeamStop::at_once;
  }
  s.no_repeat_ngram = count("no_repeat_ngram_size", 0);
  s.repetition_penalty = config.number("repetition_penalty", 1);
  s.temperature = config.number("temperature", 1);
  s.top_k = count("top_k", s.top_k);
  s.top_p = config.number("top_p", 1);
  s.end_tokens = config.integers("eos_token_id", {}, 0, Config::kMaxSize);
  return s;
}

nlohmann::json to_generation_config(const SearchSettings& s) {
  using nlohmann::json;
  return {
      {"do_sample", s.kind == SearchKind::sample},
      {"num_beams", s.kind == SearchKind::beam ? s.beams : 1},
      {"max_new_tokens", s.max_tokens},
      {"min_new_tokens", s.min_tokens},
      {"length_penalty", s.length_penalty},
      {"early_stopping", s.beam_stop == BeamStop::impossible ? json("never") : json(s.beam_stop == BeamStop::at_once)},
      {"no_repeat_ngram_size", s.no_repeat_ngram},
      {"repetition_penalty", s.repetition_penalty},
      {"temperature", s.temperature},
      {"top_k", s.top_k},
      {"top_p", s.top_p},
      {"eos_token_id", s.end_tokens}};
}

SearchSettings override_with(SearchSettings s, const SearchOptions& options) {
  const bool tunes_sampling = options.temperature || options.top_k || options.top_p;
  if (options.kind) {
    s.kind = *options.kind;
  } else if (options.beams > 1) {
    s.kind = SearchKind::beam;
  } else if (tunes_sampling) {
    s.kind = SearchKind::sample;
  } else if (options.beams && s.kind == SearchKind::beam) {
    s.kind = SearchKind::greedy;
  }
  if (s.kind != SearchKind::beam && options.beams > 1) fail<UsageError>("--beams above 1 needs --search beam");
  if (s.kind != SearchKind::sample && tunes_sampling) {
    fail<UsageError>("--temperature, --top-k and --top-p need --search sample");
  }
  constexpr int kDefaultBeams = 5;
  s.beams = s.kind == SearchKind::beam ? options.beams.value_or(s.beams > 1 ? s.beams : kDefaultBeams) : 1;
  // transformers runs a single beam as a greedy search, which ends at the first end token whatever the penalty.
  if (s.kind == SearchKind::beam && s.beams == 1) s.kind = SearchKind::greedy;

  s.max_tokens = options.max_tokens.value_or(s.max_tokens);
  s.min_tokens = options.min_tokens.value_or(s.min_tokens);
  s.length_penalty = options.length_penalty.value_or(s.length_penalty);
  s.beam_stop = options.beam_stop.value_or(s.beam_stop);
  s.no_repeat_ngram = options.no_repeat_ngram.value_or(s.no_repeat_ngram);
  s.repetition_penalty = options.repetition_penalty.value_or(s.repetition_penalty);
  s.temperature = options.temperature.value_or(s.temperature);
  s.top_k = options.top_k.value_or(s.top_k);
  s.top_p = options.top_p.value_or(s.top_p);

  const auto require = [](bool holds, std::string_view rule) {
    if (!holds) fail<UsageError>("{}", rule);
  };
  require(options.beams.value_or(1) >= 1 && s.beams <= SearchSettings::kMaxBeams,
          fmt::format("--beams must be from 1 to {}", SearchSettings::kMaxBeams));
  require(s.max_tokens >= 1, "--max-tokens must be at least 1");
  require(s.min_tokens >= 0 && s.no_repeat_ngram >= 0 && s.top_k >= 0,
          "--min-tokens, --no-repeat-ngram and --top-k cannot be negative");
  require(std::isfinite(s.length_penalty), "--length-penalty must be a finite number");
  require(s.repetition_penalty > 0 && std::isfinite(s.repetition_penalty), "--repetition-penalty must be above 0");
  if (s.kind == SearchKind::sample) {
    require(s.temperature > 0, "--temperature must be above 0; --search greedy always takes the likeliest token");
    require(s.top_p > 0 && s.top_p <= 1, "--top-p must be above 0 and at most 1");
  }
  return s;
}

}  // namespace stapes
