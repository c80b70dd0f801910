#include "tasks/decoding/scheduler.h"

#include <algorithm>
#include <cassert>
#include <cmath>

#include "runtime/error.h"
#include "tasks/decoding/decode_graphs.h"

namespace stapes {
namespace {

int32_t size_of_list(const std::vector<int32_t>& list) { return static_cast<int32_t>(list.size()); }

void append(std::vector<int32_t>& to, std::span<const int32_t> more) { to.insert(to.end(), more.begin(), more.end()); }

void add_route(std::vector<Route>& routes, const Weights* adapter, int64_t rows) {
  if (routes.empty() || routes.back().adapter != adapter) routes.push_back({adapter});
  routes.back().rows += rows;
}

// The last token is never fed back, so it needs no slot.
int64_t text_slots_needed(const std::vector<int32_t>& prompt, const SearchSettings& settings) {
  return std::ssize(prompt) + int64_t{settings.beams} * (settings.max_tokens - 1);
}

}  // namespace

Scheduler::Scheduler(const Model& decoder, const CrossAttentionAdapter* adapter)
    : decoder_(decoder.decoder()),
      adapter_(adapter),
      cache_(decoder.backend(), decoder_.transformer.layers, 2 * decoder_.transformer.attention.key_width(),
             decoder.is_f32() ? DType::f32 : DType::f16),
      // A step is bound by reading weights, so coarser operands would change tokens and gain nothing.
      step_(decoder.backend(), step_graph(decoder_, adapter), decoder.precision(Precision::f16)) {
  step_.bind(decoder.weights());
  if (adapter) memory_.emplace(decoder.backend(), memory_graph(decoder_, *adapter), decoder.precision(Precision::bf16));
}

Scheduler::Sequence Scheduler::make_sequence(DecodeRequest request) const {
  assert(!request.prompt.empty() && (adapter_ != nullptr) == (request.adapter && request.frames > 0));
  const int room = decoder_.max_positions - size_of_list(request.prompt) + 1;
  if (room < 1)
    fail("the prompt has {} tokens, but the model reads at most {}", request.prompt.size(), decoder_.max_positions);
  for (const int32_t token : request.prompt) {
    if (token < 0 || token >= decoder_.vocabulary) {
      fail("the prompt has the token {}, but the model's vocabulary has only {}", token, decoder_.vocabulary);
    }
  }
  request.settings.max_tokens = std::min(request.settings.max_tokens, room);

  Search search(request.settings, request.prompt, decoder_.vocabulary, request.random);
  Sequence sequence{.request = std::move(request), .search = std::move(search)};
  const SearchSettings& settings = sequence.search.settings();
  for (auto* paths : {&sequence.paths, &sequence.next_paths}) {
    paths->resize(settings.beams);
    for (std::vector<int32_t>& path : *paths) path.reserve(sequence.request.prompt.size() + settings.max_tokens);
  }
  return sequence;
}

void Scheduler::attach_cache(Program& program) {
  program.set_rows("cache", static_cast<int32_t>(cache_.capacity()));
  for (int layer = 0; layer < decoder_.transformer.layers; ++layer)
    program.attach(cache_input(layer), cache_.layer(layer));
}

void Scheduler::write_memory(const std::list<Sequence>& admitted, const Matrix& features) {
  std::vector<int32_t> frames;
  std::vector<int32_t> slots;
  std::vector<Route> routes;
  for (const Sequence& sequence : admitted) {
    frames.push_back(sequence.request.frames);
    append(slots, sequence.frame_slots);
    add_route(routes, sequence.request.adapter, sequence.request.frames);
  }
  std::vector<float> positions;
  adapter_->frame_positions(frames, positions);

  attach_cache(*memory_);
  memory_->set_lengths("frames", frames);
  memory_->attach("features", features);
  memory_->feed("frame_positions", positions);
  memory_->feed("new_slots", slots);
  memory_->route(routes);
  memory_->run();
}

void Scheduler::release(const Sequence& sequence) {
  cache_.release(sequence.frame_slots);
  cache_.release(sequence.text_slots);
}

void Scheduler::admit(std::vector<DecodeRequest> requests, const Matrix& features) {
  std::list<Sequence> admitted;
  int64_t slots = 0;
  for (DecodeRequest& request : requests) {
    const DecodeRequest& kept = admitted.emplace_back(make_sequence(std::move(request))).request;
    slots += kept.frames + text_slots_needed(kept.prompt, kept.settings);
  }
  cache_.reserve(slots);
  attach_cache(step_);
  for (Sequence& sequence : admitted) {
    cache_.take(sequence.request.frames, sequence.frame_slots);
    cache_.take(text_slots_needed(sequence.request.prompt, sequence.request.settings), sequence.text_slots);
  }
  try {
    if (memory_) write_memory(admitted, features);
  } catch (...) {
    for (const Sequence& sequence : admitted) release(sequence);
    throw;
  }

  while (!admitted.empty()) {
    const auto same_adapter = [&](const Sequence& s) { return s.request.adapter == admitted.front().request.adapter; };
    sequences_.splice(std::ranges::find_if(sequences_, same_adapter), admitted, admitted.begin());
  }
}

// Adds a row for each token that is not yet in the cache: the whole prompt at first, then one for each beam.
void Scheduler::pack(Sequence& sequence) {
  const size_t first_row = io_.tokens.size();
  const int32_t frames_at = size_of_list(io_.slots);
  append(io_.slots, sequence.frame_slots);

  auto path = sequence.paths.begin();
  for (const Search::Beam& beam : sequence.search.beams()) {
    for (int32_t position = size_of_list(*path); position < size_of_list(beam.tokens); ++position) {
      path->push_back(sequence.text_slots[sequence.text_slots_used++]);
      io_.tokens.push_back(beam.tokens[position]);
      io_.positions.push_back(position);
      io_.new_slots.push_back(path->back());
      append(io_.text_spans, std::array{size_of_list(io_.slots), position + 1});
      append(io_.frame_spans, std::array{frames_at, sequence.request.frames});
    }
    append(io_.slots, *path++);
    io_.last_rows.push_back(size_of_list(io_.tokens) - 1);
    io_.candidate_counts.push_back(sequence.search.candidates_needed(beam));
  }
  add_route(io_.routes, sequence.request.adapter, static_cast<int64_t>(io_.tokens.size() - first_row));
}

void Scheduler::run_step() {
  const std::array inputs = {std::pair{"tokens", &io_.tokens},         std::pair{"positions", &io_.positions},
                             std::pair{"new_slots", &io_.new_slots},   std::pair{"slots", &io_.slots},
                             std::pair{"text_spans", &io_.text_spans}, std::pair{"frame_spans", &io_.frame_spans},
                             std::pair{"last_rows", &io_.last_rows}};
  for (const auto& [name, list] : inputs) list->clear();
  io_.candidate_counts.clear();
  io_.routes.clear();
  for (Sequence& sequence : sequences_) pack(sequence);

  for (const auto& [name, list] : inputs) step_.feed(name, *list);
  step_.set_rows("rows", size_of_list(io_.tokens));
  step_.set_rows("slots", size_of_list(io_.slots));
  step_.set_rows("beams", size_of_list(io_.last_rows));
  step_.set_lengths("candidates", io_.candidate_counts);
  step_.route(io_.routes);
  step_.run();

  step_.read("ids", io_.ids);
  step_.read("logits", io_.logits);
  step_.read("log_sum_exp", io_.log_sum_exp);
  io_.rows.clear();
  size_t at = 0;
  for (size_t row = 0; row < io_.candidate_counts.size(); ++row) {
    const size_t count = io_.candidate_counts[row];
    io_.rows.push_back(
        {std::span(io_.ids).subspan(at, count), std::span(io_.logits).subspan(at, count), io_.log_sum_exp[row]});
    at += count;
  }
}

void Scheduler::advance(Sequence& sequence, std::span<const TopLogits> rows) {
  if (!std::ranges::all_of(rows, [](const TopLogits& row) { return std::isfinite(row.log_sum_exp); })) {
    step_.explain_non_finite();
  }
  sequence.search.advance(rows);
  auto next = sequence.next_paths.begin();
  for (const Search::Beam& beam : sequence.search.beams()) *next++ = sequence.paths[beam.parent];
  sequence.paths.swap(sequence.next_paths);
}

void Scheduler::step() {
  if (sequences_.empty()) return;
  run_step();

  // Callbacks come last, since one may admit a request.
  std::vector<std::pair<DecodeRequest, Decoded>> ended;
  std::span<const TopLogits> rows = io_.rows;
  for (auto sequence = sequences_.begin(); sequence != sequences_.end();) {
    const size_t beams = sequence->search.beams().size();
    Decoded decoded;
    try {
      advance(*sequence, rows.first(beams));
    } catch (const Error& error) {
      decoded.error = error.what();
    }
    rows = rows.subspan(beams);
    if (decoded.error.empty() && !sequence->search.beams().empty()) {
      ++sequence;
      continue;
    }
    if (decoded.error.empty()) decoded.hypothesis = sequence->search.result();
    release(*sequence);
    ended.emplace_back(std::move(sequence->request), std::move(decoded));
    sequence = sequences_.erase(sequence);
  }
  for (auto& [request, decoded] : ended) request.on_done(std::move(decoded));
}

}  // namespace stapes
