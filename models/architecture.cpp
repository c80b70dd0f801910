#include "models/architecture.h"

#include "models/bert.h"
#include "models/gpt2.h"
#include "models/llama.h"
#include "models/mel.h"
#include "models/x_vector.h"

namespace stapes {
namespace {

template <class Model, class Kind>
Architecture make(std::shared_ptr<const Kind> Architecture::* kind, const Config& config) {
  const auto model = std::make_shared<Model>(config);
  Architecture architecture;
  architecture.*kind = model;
  if constexpr (requires { model->derived_weights(); }) architecture.derived = model->derived_weights();
  return architecture;
}

}  // namespace

const TransformerConfig& Architecture::transformer() const {
  if (encoder) return encoder->transformer;
  return decoder ? decoder->transformer : text_encoder->transformer;
}

Architecture make_architecture(const nlohmann::json& config) {
  const Config reader(config);
  const std::string type = reader.text("model_type", "");
  if (type == "wav2vec2" || type == "hubert" || type == "wavlm") {
    return reader.has_architecture_ending_in("ForXVector") ? make<XVector>(&Architecture::encoder, reader)
                                                           : make<Wav2Vec2>(&Architecture::encoder, reader);
  }
  if (type == "mel") return make<Mel>(&Architecture::encoder, reader);
  if (type == "gpt2") return make<Gpt2>(&Architecture::decoder, reader);
  if (type == "llama") return make<Llama>(&Architecture::decoder, reader);
  if (type == "bert" || type == "roberta") return make<Bert>(&Architecture::text_encoder, reader);
  reader.refuse("model_type", "wav2vec2, hubert, wavlm, mel, gpt2, llama, bert or roberta");
}

std::vector<WeightSpec> declared_weights(const Architecture& architecture) {
  Graph g;
  const Axis rows = Axis::input("rows");
  const Value ids = g.input("ids", {rows, 1, DType::i32});
  if (const SpeechEncoder* encoder = architecture.encoder.get()) {
    const Value output = encoder->states(g, g.input("waveform", {rows, 1})).back();
    if (encoder->ctc_vocabulary > 0) encoder->ctc_logits(g, output);
  } else if (const TextDecoder* decoder = architecture.decoder.get()) {
    decoder->logits(g, decoder->hidden(g, decoder->embed(g, ids), ids, {}));
  } else {
    architecture.text_encoder->states(g, ids, ids);
  }
  return g.weight_specs(/*trained=*/false);
}

}  // namespace stapes
