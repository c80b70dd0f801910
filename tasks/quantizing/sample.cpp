#include "tasks/quantizing/sample.h"

#include <nlohmann/json.hpp>

#include "runtime/error.h"
#include "runtime/random.h"
#include "tasks/clips.h"

namespace stapes {
namespace {

// A few thousand rows settle the mean square of each channel.
constexpr double kSeconds = 60;
constexpr double kClipSeconds = 5;
constexpr size_t kTokens = 2048;
constexpr int kBatchTokens = 256;

std::vector<SampleBatch> sample_audio(const Model& model, std::span<const Row> rows) {
  const ClipReader reader(model, /*threads=*/1, ProsodyInput::none, kClipSeconds);
  std::vector<SampleBatch> batches;
  size_t samples = 0;
  for (const Row& row : rows) {
    if (reader.seconds(samples) >= kSeconds) break;
    Clip clip = std::move(reader.read(std::array{&row}).front());
    if (!clip.error.empty()) throw Error(clip.error);
    const auto length = static_cast<int32_t>(clip.samples.size());
    samples += length;
    batches.push_back({.lengths = {length}, .waveform = std::move(clip.samples)});
  }
  return batches;
}

std::vector<SampleBatch> sample_text(const Model& model, std::span<const Row> rows, int vocabulary, int max_positions) {
  const std::unique_ptr<Tokenizer> tokenizer = tokenizer_of(model.file());
  std::vector<SampleBatch> batches;
  size_t tokens = 0;
  for (const Row& row : rows) {
    for (const std::string& text : row.text) {
      if (tokens >= kTokens) return batches;
      std::vector<int32_t> ids = blaming(row.where(), [&] { return tokenizer->framed(tokenizer->encode(text)); });
      ids.resize(std::min<size_t>(ids.size(), std::min(max_positions, kBatchTokens)));
      if (ids.empty()) continue;
      if (const int32_t highest = std::ranges::max(ids); highest >= vocabulary)
        fail("{}: the text has the token {}, but {} has only {}", row.where(), highest, model.name(), vocabulary);

      if (batches.empty() || batches.back().tokens.size() + ids.size() > kBatchTokens) batches.emplace_back();
      SampleBatch& batch = batches.back();
      batch.lengths.push_back(static_cast<int32_t>(ids.size()));
      batch.tokens.insert(batch.tokens.end(), ids.begin(), ids.end());
      for (int32_t position = 0; position < batch.lengths.back(); ++position) batch.positions.push_back(position);
      tokens += ids.size();
    }
  }
  return batches;
}

}  // namespace

void SampleBatch::run(Program& program) const {
  program.set_lengths("rows", lengths);
  if (tokens.empty()) {
    program.feed("waveform", waveform);
  } else {
    program.feed("tokens", tokens);
    program.feed("positions", positions);
  }
  program.run();
}

std::vector<SampleBatch> read_sample(const Model& model, const std::string& manifest, ManifestOptions options) {
  const Architecture architecture = make_architecture(model.file().json("config"));
  options.required = {architecture.encoder ? Key::audio : Key::text};
  std::vector<Row> rows = read_manifest(manifest, options);
  Random(0).shuffle(std::span(rows));
  if (architecture.encoder) return sample_audio(model, rows);

  const auto sample_for = [&](const auto& reader) {
    return sample_text(model, rows, reader.vocabulary, reader.max_positions);
  };
  auto batches = architecture.decoder ? sample_for(*architecture.decoder) : sample_for(*architecture.text_encoder);
  if (batches.empty()) fail("{}: none of its texts has a token to calibrate on", manifest);
  return batches;
}

Graph sample_graph(const Architecture& architecture) {
  Graph g;
  const Axis rows = Axis::input("rows");
  if (architecture.encoder) {
    g.output("result", architecture.encoder->states(g, g.input("waveform", {rows, 1})).back());
    return g;
  }
  const Value tokens = g.input("tokens", {rows, 1, DType::i32});
  const Value positions = g.input("positions", {rows, 1, DType::i32});
  if (const TextDecoder* decoder = architecture.decoder.get()) {
    g.output("result", decoder->logits(g, decoder->hidden(g, decoder->embed(g, tokens), positions, {})));
  } else {
    g.output("result", architecture.text_encoder->states(g, tokens, positions).back());
  }
  return g;
}

}  // namespace stapes
