// Speech to text with an adapter between a frozen encoder and a frozen language model.
#include <nlohmann/json.hpp>

#include "runtime/files/hasher.h"
#include "tasks/adapter.h"
#include "tasks/decoding/scheduler.h"
#include "tasks/transcriber.h"

namespace stapes {
namespace {

class AdapterTranscriber final : public Transcriber {
 public:
  AdapterTranscriber(const Context& context, ModelFile file, const AdapterInfo& info, const TranscribeOptions& options)
      : Transcriber(context, load_encoder(context, file, info, options.encoder), Encoder::features_for(info.shape),
                    options.batch, info.shape.prosody),
        file_(std::move(file)),
        start_token_(info.start_token),
        factors_(info.factors),
        settings_(override_with(info.search, options.search)),
        seed_(options.search.seed),
        decoder_(load_base(context, file_, info.decoder, "decoder", options.decoder)),
        tokenizer_(tokenizer_of(decoder_.file())),
        adapter_(Adapter::make(info.shape, decoder_.decoder().transformer)),
        weights_(load_weights(context.backend, file_, adapter_->declared_weights())),
        scheduler_(decoder_, adapter_.get()) {}

  std::string fingerprint() const override {
    Hasher hasher;
    hasher.field(file_.mapping().bytes()).field(encoder_model_.fingerprint()).field(decoder_.fingerprint());
    return hasher.field(to_generation_config(settings_).dump()).field(static_cast<int64_t>(seed_)).hex();
  }

 private:
  void start(std::span<const Clip> clips, std::span<const Done> done) override {
    encoder_.run(clips);
    const Tensor& features = encoder_.result();
    std::vector<DecodeRequest> requests;
    requests.reserve(clips.size());
    for (size_t i = 0; i < clips.size(); ++i) {
      const auto on_done = [this, finish = done[i]](Decoded decoded) {
        Transcript transcript{.text = adapter_text(*tokenizer_, decoded.hypothesis.tokens),
                              .hypothesis = std::move(decoded.hypothesis),
                              .error = std::move(decoded.error)};
        if (factors_) transcript.factors = read_factors(transcript.text, *factors_);
        finish(std::move(transcript));
      };
      requests.push_back({.prompt = {start_token_},
                          .settings = settings_,
                          .random = Random(seed_).fork(seed_from(clips[i].hash())),
                          .adapter = &weights_,
                          .frames = features.host_offsets[i + 1] - features.host_offsets[i],
                          .prosody = clips[i].prosody,
                          .on_done = on_done});
    }
    scheduler_.admit(std::move(requests), features);
  }

  void step() override { scheduler_.step(); }
  size_t in_flight() const override { return scheduler_.active(); }

  ModelFile file_;
  int32_t start_token_;
  std::optional<FactorValues> factors_;
  SearchSettings settings_;
  uint64_t seed_;
  Model decoder_;
  std::unique_ptr<Tokenizer> tokenizer_;
  std::unique_ptr<const Adapter> adapter_;
  Weights weights_;
  Scheduler scheduler_;
};

}  // namespace

std::unique_ptr<Transcriber> make_adapter_transcriber(const Context& context, ModelFile file,
                                                      const TranscribeOptions& options) {
  const AdapterInfo info = AdapterInfo::read(file);
  return std::make_unique<AdapterTranscriber>(context, std::move(file), info, options);
}

}  // namespace stapes
