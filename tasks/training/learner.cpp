#include "tasks/training/learner.h"

#include <algorithm>
#include <cassert>
#include <cmath>
#include <numeric>

#include "runtime/autodiff.h"
#include "runtime/error.h"
#include "runtime/ops/attention.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/logits.h"
#include "runtime/ops/optimizer.h"
#include "runtime/random.h"

namespace stapes {
namespace {

// Each weight starts on a 256-byte boundary. The gaps hold zeros, which AdamW leaves as they are.
constexpr int64_t kAlignment = 64;

std::vector<int64_t> flat_offsets(std::span<const WeightSpec> specs) {
  std::vector<int64_t> offsets = {0};
  for (const WeightSpec& spec : specs) {
    offsets.push_back(offsets.back() + (spec.rows * spec.cols + kAlignment - 1) / kAlignment * kAlignment);
  }
  return offsets;
}

// The output "losses" is the cross-entropy of each target token.
Graph loss_graph(const TextDecoder& decoder, const CrossAttentionAdapter& adapter, float dropout_rate) {
  Graph g;
  const Axis tokens = Axis::input("tokens");
  const auto ids = [&](const std::string& name, const Axis& rows) { return g.input(name, {rows, 1, DType::i32}); };
  const Value inputs = ids("inputs", tokens);
  const Value positions = ids("positions", tokens);
  const Value keys = ids("dropout_keys", tokens.per_segment());
  const Value memory = adapter.memory(g, g.input("features", {Axis::input("frames"), adapter.shape().encoder_width}));

  uint32_t site = 0;
  BlockHooks hooks;
  hooks.dropout = [&](Value x) { return dropout(g, x, keys, dropout_rate, site++); };
  hooks.extra_branch = [&](int layer, Value x) {
    const Value keys_and_values = adapter.keys_and_values(g, layer, memory);
    return adapter.branch(g, layer, x,
                          [&](Value q) { return cross_attention(g, q, keys_and_values, adapter.attention()); });
  };
  const Value logits = decoder.logits(g, decoder.hidden(g, decoder.embed(g, inputs), positions, hooks));
  g.output("losses", cross_entropy(g, logits, ids("targets", tokens)));
  return g;
}

// Adds an output for each trained weight, under its name: the gradient of the losses, each times its "loss_scale".
Graph with_gradients(Graph g) {
  const Value losses = g.outputs().at("losses");
  const Seed seed{losses, g.input("loss_scale", g.type(losses))};
  const std::vector<WeightSpec> specs = g.weight_specs(/*trained=*/true);
  std::vector<Value> trained;
  trained.reserve(specs.size());
  for (const WeightSpec& spec : specs) trained.push_back(g.weight(spec));
  const std::vector<Value> gradients = differentiate(g, {&seed, 1}, trained);
  for (size_t i = 0; i < specs.size(); ++i) g.output(specs[i].name, gradients[i]);
  return g;
}

Graph sum_graph(int64_t size) {
  Graph g;
  const ValueType flat{Axis::fixed(1), size};
  g.emit(Accumulate(), {g.input("total", flat), g.input("part", flat)});
  return g;
}

Graph update_graph(int64_t size, const AdamWSettings& settings) {
  Graph g;
  const auto flat = [&](const std::string& name) { return g.input(name, {Axis::fixed(1), size}); };
  const Value gradient = flat("gradient");
  const Value sum_squares = g.emit(SumSquares(), {gradient});
  g.emit(AdamW(settings),
         {flat("weights"), flat("m"), flat("v"), gradient, sum_squares, g.input("rates", {Axis::fixed(1), 3})});
  g.output("sum_squares", sum_squares);
  return g;
}

}  // namespace

Learner::Learner(const Model& decoder, const CrossAttentionAdapter& adapter, const LearnerSettings& settings)
    : backend_(decoder.backend()),
      adapter_(adapter),
      settings_(settings),
      specs_(adapter.declared_weights()),
      offsets_(flat_offsets(specs_)),
      flat_size_(offsets_.back()),
      backward_(backend_, with_gradients(loss_graph(decoder.decoder(), adapter, settings.dropout)),
                decoder.precision(Precision::bf16)),
      forward_(backend_, loss_graph(decoder.decoder(), adapter, 0), decoder.precision(Precision::bf16)),
      sum_(backend_, sum_graph(flat_size_), Precision::f32),
      update_(backend_, update_graph(flat_size_, settings.optimizer), Precision::f32) {
  for (Buffer& state : state_) state = allocate_zeros();
  for (const auto& [name, matrix] : unflatten({flat(buffer(State::weights)).f32(), static_cast<size_t>(flat_size_)})) {
    weights_.add(name, matrix);
  }
  for (Program* program : {&backward_, &forward_}) {
    program->bind(decoder.weights());
    program->route(weights_);
  }
  sum_.attach("total", flat(buffer(State::gradient)));
  update_.attach("weights", flat(buffer(State::weights)));
  update_.attach("m", flat(buffer(State::first_moment)));
  update_.attach("v", flat(buffer(State::second_moment)));
  update_.attach("gradient", flat(buffer(State::gradient)));
}

Buffer Learner::allocate_zeros() const {
  Buffer zeros = backend_.allocate(flat_size_ * sizeof(float));
  backend_.zero(zeros.get(), flat_size_ * sizeof(float));
  return zeros;
}

void Learner::initialize(uint64_t seed) {
  std::vector<float> host(flat_size_);
  for (size_t i = 0; i < specs_.size(); ++i) {
    const std::span<float> values = std::span(host).subspan(offsets_[i], specs_[i].rows * specs_[i].cols);
    CrossAttentionAdapter::initialize(specs_[i], Random(seed).fork(i).next(), values);
  }
  write(State::weights, host);
}

// Each text is fed its start token, then its own targets one step late.
std::vector<float> Learner::run(Program& program, const PackedBatch& batch) {
  inputs_.clear();
  positions_.clear();
  for (const int32_t length : batch.tokens) {
    for (int32_t position = 0; position < length; ++position) {
      inputs_.push_back(position == 0 ? settings_.start_token : batch.targets[inputs_.size() - 1]);
      positions_.push_back(position);
    }
  }
  adapter_.frame_positions(batch.frames, frame_positions_);
  program.set_lengths("frames", batch.frames);
  program.set_lengths("tokens", batch.tokens);
  program.feed("features", batch.features);
  program.feed("frame_positions", frame_positions_);
  program.feed("inputs", inputs_);
  program.feed("positions", positions_);
  program.feed("targets", batch.targets);
  program.feed("dropout_keys", batch.dropout_keys);
  program.run();

  std::vector<float> losses = program.read<float>("losses");
  if (!std::ranges::all_of(losses, [](float loss) { return std::isfinite(loss); })) program.explain_non_finite();
  return losses;
}

double Learner::accumulate(const PackedBatch& batch, int64_t tokens) {
  if (has_gradient_ && !extra_gradient_) extra_gradient_ = allocate_zeros();
  const Matrix gradient = flat(has_gradient_ ? extra_gradient_ : buffer(State::gradient));
  for (size_t i = 0; i < specs_.size(); ++i) backward_.deliver(specs_[i].name, gradient.f32() + offsets_[i]);
  loss_scale_.assign(batch.targets.size(), 1 / static_cast<float>(tokens));
  backward_.feed("loss_scale", loss_scale_);
  const std::vector<float> losses = run(backward_, batch);
  if (has_gradient_) {
    sum_.attach("part", gradient);
    sum_.run();
  }
  has_gradient_ = true;
  return std::accumulate(losses.begin(), losses.end(), 0.0) / static_cast<double>(tokens);
}

double Learner::update(int64_t step, float rate) {
  assert(has_gradient_ && step >= 1);
  has_gradient_ = false;
  const auto correction = [&](float beta) { return static_cast<float>(1 - std::pow(double{beta}, step)); };
  const std::array rates = {rate, correction(settings_.optimizer.beta1), correction(settings_.optimizer.beta2)};
  update_.feed("rates", rates);
  update_.run();
  const float sum_squares = update_.read<float>("sum_squares").front();
  if (!std::isfinite(sum_squares)) fail("the gradient is not finite; lower --learning-rate, or try --type f32");
  return std::sqrt(sum_squares);
}

std::vector<double> Learner::losses(const PackedBatch& batch) {
  const std::vector<float> by_token = run(forward_, batch);
  std::vector<double> by_text;
  auto first = by_token.begin();
  for (const int32_t length : batch.tokens) {
    by_text.push_back(std::accumulate(first, first + length, 0.0));
    first += length;
  }
  return by_text;
}

std::vector<float> Learner::read(State state) const {
  std::vector<float> host(flat_size_);
  backend_.download(host.data(), buffer(state).get(), host.size() * sizeof(float));
  return host;
}

void Learner::write(State state, std::span<const float> flat) {
  assert(std::ssize(flat) == flat_size_);
  backend_.upload(buffer(state).get(), flat.data(), flat.size_bytes());
}

std::map<std::string, Matrix> Learner::unflatten(std::span<const float> flat) const {
  std::map<std::string, Matrix> matrices;
  for (size_t i = 0; i < specs_.size(); ++i) {
    matrices[specs_[i].name] = {const_cast<float*>(flat.data()) + offsets_[i], DType::f32, specs_[i].rows,
                                specs_[i].cols};
  }
  return matrices;
}

std::vector<float> Learner::flatten(const ModelFile& file, const std::string& prefix) const {
  std::vector<float> flat(flat_size_);
  for (const auto& [name, place] : unflatten(flat)) {
    std::copy_n(file.matrix(prefix + name, place.rows, place.cols, DType::f32).f32(), place.size(), place.f32());
  }
  return flat;
}

int64_t Learner::parameter_count() const {
  int64_t count = 0;
  for (const WeightSpec& spec : specs_) count += spec.rows * spec.cols;
  return count;
}

}  // namespace stapes
