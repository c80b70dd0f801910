// The search for one request's text. It sees only each beam's few best tokens, never a whole row of logits.
#pragma once

#include <span>
#include <vector>

#include "runtime/random.h"
#include "tasks/decoding/search_settings.h"

namespace stapes {

enum class Stop : uint8_t { end, length };

struct Hypothesis {
  std::vector<int32_t> tokens;  // the new ones, with the end token if there was one
  double logprob = 0;           // of those tokens under the model, without penalties or temperature
  Stop stop = Stop::end;
};

// One beam's candidates for its next token.
struct TopLogits {
  std::span<const int32_t> ids;
  std::span<const float> logits;
  float log_sum_exp = 0;
};

class Search {
 public:
  struct Beam {
    std::vector<int32_t> tokens;  // the prompt, then the new ones
    int parent = 0;               // the beam of the step before that it continues
    float score = 0;
    double logprob = 0;
  };

  Search(SearchSettings settings, std::span<const int32_t> prompt, int vocabulary, Random random);

  // Empty once the search is over.
  std::span<const Beam> beams() const { return std::span(beams_).first(open_); }
  // How many of a beam's best tokens advance() needs, so that enough are left after bans and penalties.
  int32_t candidates_needed(const Beam& beam);
  void advance(std::span<const TopLogits> rows);

  Hypothesis result() const;
  const SearchSettings& settings() const { return settings_; }

 private:
  struct Candidate {
    int beam = 0;
    int32_t token = 0;
    float score = 0;
    float logprob = 0;
  };

  int generated(const Beam& beam) const { return static_cast<int>(beam.tokens.size() - prompt_size_); }
  bool is_end(int32_t token) const;
  int kept_per_step() const;
  void find_bans(const Beam& beam);
  void rank_candidates(std::span<const TopLogits> rows);
  const Candidate& sample();
  void extend(const Candidate& candidate, Beam& into) const;
  void finish(const Candidate& candidate);
  bool can_improve() const;

  SearchSettings settings_;
  size_t prompt_size_;
  int vocabulary_;
  Random random_;
  // Each list has its full size and capacity from the start, so that a step allocates nothing.
  std::vector<Beam> beams_;
  std::vector<Beam> next_beams_;
  std::vector<Beam> finished_;  // best first
  size_t open_ = 1;
  size_t finished_count_ = 0;
  std::vector<Candidate> candidates_;
  std::vector<int32_t> banned_;
};

}  // namespace stapes
