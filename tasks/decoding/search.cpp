#include "tasks/decoding/search.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "runtime/error.h"

namespace stapes {
namespace {

bool contains(std::span<const int32_t> tokens, int32_t token) {
  return std::ranges::find(tokens, token) != tokens.end();
}

}  // namespace

Search::Search(SearchSettings settings, std::span<const int32_t> prompt, int vocabulary, Random random)
    : settings_(std::move(settings)), prompt_size_(prompt.size()), vocabulary_(vocabulary), random_(random) {
  for (std::vector<Beam>* list : {&beams_, &next_beams_, &finished_}) {
    list->resize(settings_.beams);
    for (Beam& beam : *list) beam.tokens.reserve(prompt.size() + settings_.max_tokens);
  }
  beams_[0].tokens.assign(prompt.begin(), prompt.end());
}

bool Search::is_end(int32_t token) const { return contains(settings_.end_tokens, token); }

int Search::kept_per_step() const {
  if (settings_.kind == SearchKind::greedy) return 1;
  if (settings_.kind == SearchKind::sample)
    return settings_.top_k > 0 ? std::min(settings_.top_k, vocabulary_) : vocabulary_;
  // Enough to refill the beams even if every one of them could end here.
  return settings_.beams * std::max(2, 1 + static_cast<int>(settings_.end_tokens.size()));
}

void Search::find_bans(const Beam& beam) {
  banned_.clear();
  if (generated(beam) < settings_.min_tokens) banned_ = settings_.end_tokens;
  const std::span<const int32_t> tokens = beam.tokens;
  const auto n = static_cast<size_t>(settings_.no_repeat_ngram);
  for (size_t start = 0; n > 0 && start + n <= tokens.size(); ++start) {
    if (std::ranges::equal(tokens.subspan(start, n - 1), tokens.last(n - 1))) banned_.push_back(tokens[start + n - 1]);
  }
}

int32_t Search::candidates_needed(const Beam& beam) {
  if (settings_.repetition_penalty < 1) return vocabulary_;  // it can lift a token from anywhere
  find_bans(beam);
  const size_t lowered = banned_.size() + (settings_.repetition_penalty > 1 ? beam.tokens.size() : 0);
  return std::min(vocabulary_, kept_per_step() + static_cast<int>(lowered));
}

void Search::rank_candidates(std::span<const TopLogits> rows) {
  const bool is_beam_search = settings_.kind == SearchKind::beam;
  const float penalty = settings_.repetition_penalty;
  candidates_.clear();
  for (int b = 0; b < std::ssize(rows); ++b) {
    const Beam& beam = beams_[b];
    find_bans(beam);
    for (size_t i = 0; i < rows[b].ids.size(); ++i) {
      const int32_t token = rows[b].ids[i];
      if (contains(banned_, token)) continue;
      const float logprob = rows[b].logits[i] - rows[b].log_sum_exp;
      // transformers penalizes log-probabilities in beam search, and raw logits otherwise.
      float score = is_beam_search ? logprob : rows[b].logits[i];
      if (penalty != 1 && contains(beam.tokens, token)) score = score < 0 ? score * penalty : score / penalty;
      candidates_.push_back({b, token, is_beam_search ? beam.score + score : score, logprob});
    }
  }
  if (candidates_.empty()) fail("every token is banned; lower --min-tokens or raise --no-repeat-ngram");
  const auto kept = candidates_.begin() + std::min<ptrdiff_t>(kept_per_step(), std::ssize(candidates_));
  std::ranges::partial_sort(candidates_, kept, {},
                            [](const Candidate& c) { return std::tuple(-c.score, c.beam, c.token); });
  candidates_.erase(kept, candidates_.end());
}

const Search::Candidate& Search::sample() {
  const auto weight = [&](size_t i) {
    return std::exp(double{candidates_[i].score - candidates_[0].score} / settings_.temperature);
  };
  double total = 0;
  for (size_t i = 0; i < candidates_.size(); ++i) total += weight(i);
  // The nucleus is the fewest of the best tokens that hold top_p of the probability.
  size_t count = 0;
  double nucleus = 0;
  while (count < candidates_.size() && nucleus < settings_.top_p * total) nucleus += weight(count++);

  double draw = random_.uniform() * nucleus;
  for (size_t i = 0; i + 1 < count; ++i) {
    draw -= weight(i);
    if (draw < 0) return candidates_[i];
  }
  return candidates_[count - 1];
}

void Search::extend(const Candidate& candidate, Beam& into) const {
  const Beam& parent = beams_[candidate.beam];
  into.tokens = parent.tokens;
  into.tokens.push_back(candidate.token);
  into.parent = candidate.beam;
  into.score = candidate.score;
  into.logprob = parent.logprob + candidate.logprob;
}

void Search::finish(const Candidate& candidate) {
  const auto length = static_cast<float>(generated(beams_[candidate.beam]) + 1);
  const float score = candidate.score / std::pow(length, settings_.length_penalty);
  if (finished_count_ < finished_.size()) {
    ++finished_count_;
  } else if (score <= finished_.back().score) {
    return;
  }
  size_t place = finished_count_ - 1;
  extend(candidate, finished_[place]);
  finished_[place].score = score;
  for (; place > 0 && finished_[place - 1].score < score; --place) std::swap(finished_[place - 1], finished_[place]);
}

bool Search::can_improve() const {
  if (finished_count_ < finished_.size()) return true;
  if (settings_.beam_stop == BeamStop::at_once) return false;
  const bool length_can_help = settings_.beam_stop == BeamStop::impossible && settings_.length_penalty > 0;
  const auto length = static_cast<float>(length_can_help ? settings_.max_tokens : generated(beams_[0]));
  return beams_[0].score / std::pow(length, settings_.length_penalty) > finished_.back().score;
}

void Search::advance(std::span<const TopLogits> rows) {
  rank_candidates(rows);
  if (settings_.kind == SearchKind::sample) {
    const Candidate drawn = sample();
    candidates_.assign(1, drawn);
  }

  const bool at_limit = generated(beams_[0]) + 1 >= settings_.max_tokens;
  open_ = 0;
  for (size_t rank = 0; rank < candidates_.size() && open_ < beams_.size(); ++rank) {
    const Candidate& candidate = candidates_[rank];
    if (!at_limit && !is_end(candidate.token)) {
      extend(candidate, next_beams_[open_++]);
    } else if (rank < beams_.size()) {  // the candidates past these are only spares for the open beams
      finish(candidate);
    }
  }
  beams_.swap(next_beams_);
  if (open_ > 0 && !can_improve()) open_ = 0;
}

Hypothesis Search::result() const {
  const Beam& best = finished_.front();
  return {.tokens = {best.tokens.begin() + static_cast<ptrdiff_t>(prompt_size_), best.tokens.end()},
          .logprob = best.logprob,
          .stop = is_end(best.tokens.back()) ? Stop::end : Stop::length};
}

}  // namespace stapes
