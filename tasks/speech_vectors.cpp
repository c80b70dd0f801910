#include "tasks/speech_vectors.h"

#include <algorithm>
#include <cmath>

#include "runtime/error.h"
#include "tasks/adapter.h"
#include "tasks/adapter_feed.h"
#include "tasks/built_in.h"

namespace stapes {
namespace {

constexpr size_t kClipsInMemory = 64;

Graph vector_graph(const Adapter& adapter) {
  Graph g;
  g.output("vector", adapter.listen(g).vector);
  return g;
}

class VectorMaker {
 public:
  VectorMaker(const Context& context, ModelFile file, const AdapterInfo& info, const TranscribeOptions& options)
      : file_(std::move(file)),
        model_(load_encoder(context, file_, info, options.encoder)),
        reader_(model_, context.threads, info.shape.prosody),
        encoder_(model_, Encoder::features_for(info.shape)),
        adapter_(Adapter::make(
            info.shape, load_base(context, file_, info.decoder, "decoder", options.decoder).decoder().transformer)),
        weights_(load_weights(context.backend, file_, adapter_->declared_weights())),
        program_(context.backend, vector_graph(*adapter_), model_.precision(Precision::bf16)),
        feed_(*adapter_) {
    program_.route(weights_);
  }

  void append(std::span<const Row* const> rows, std::vector<SpeechVector>& vectors) {
    const std::vector<Clip> clips = reader_.read(rows);
    for (size_t i = 0; i < clips.size(); ++i) {
      SpeechVector& vector = vectors.emplace_back(SpeechVector{.error = clips[i].error});
      try {
        if (vector.error.empty()) vector.values = blaming(rows[i]->where(), [&] { return vector_of(clips[i]); });
      } catch (const Error& error) {
        vector.error = error.what();
      }
    }
  }

 private:
  std::vector<float> vector_of(const Clip& clip) {
    encoder_.run({&clip, 1});
    feed_(program_, std::array{static_cast<int32_t>(encoder_.result().rows)}, clip.prosody);
    program_.attach("features", encoder_.result());
    program_.run();
    std::vector<float> values = program_.read<float>("vector");
    if (!std::ranges::all_of(values, [](float x) { return std::isfinite(x); })) program_.explain_non_finite();
    return values;
  }

  ModelFile file_;
  Model model_;
  ClipReader reader_;
  Encoder encoder_;
  std::unique_ptr<const Adapter> adapter_;
  Weights weights_;
  Program program_;
  AdapterFeed feed_;
};

}  // namespace

std::vector<SpeechVector> speech_vectors(const Context& context, const std::string& adapter,
                                         const TranscribeOptions& options, std::span<const Row> rows) {
  const ModelFile file = open_runnable(adapter, context.type, context.reporter);
  VectorMaker maker(context, file, AdapterInfo::read(file), options);
  std::vector<SpeechVector> vectors;
  while (vectors.size() < rows.size()) {
    std::vector<const Row*> next;
    for (size_t i = vectors.size(); i < rows.size() && next.size() < kClipsInMemory; ++i) next.push_back(&rows[i]);
    maker.append(next, vectors);
    context.reporter.progress("encoding", static_cast<double>(vectors.size()) / static_cast<double>(rows.size()),
                              fmt::format("{} of {}", vectors.size(), rows.size()));
  }
  return vectors;
}

}  // namespace stapes
