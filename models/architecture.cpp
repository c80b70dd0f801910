#include "models/architecture.h"

#include "models/gpt2.h"
#include "models/wav2vec2.h"
#include "runtime/error.h"

namespace stapes {

Architecture make_architecture(const nlohmann::json& config) {
  const Config reader(config);
  const std::string type = reader.text("model_type", "");
  if (type == "wav2vec2" || type == "hubert") return {.encoder = std::make_shared<Wav2Vec2>(reader)};
  if (type == "gpt2") return {.decoder = std::make_shared<Gpt2>(reader)};
  fail("the config's model_type is \"{}\", but stapes knows wav2vec2 (with XLS-R), hubert and gpt2", type);
}

std::vector<WeightSpec> declared_weights(const Architecture& architecture) {
  Graph g;
  const Axis rows = Axis::input("rows");
  if (const SpeechEncoder* encoder = architecture.encoder.get()) {
    const Value output = encoder->states(g, g.input("waveform", {rows, 1})).back();
    if (encoder->ctc_vocabulary > 0) encoder->ctc_logits(g, output);
  } else {
    const Value ids = g.input("ids", {rows, 1, DType::i32});
    architecture.decoder->logits(g, architecture.decoder->hidden(g, architecture.decoder->embed(g, ids), ids, {}));
  }
  return g.weight_specs(/*trained=*/false);
}

}  // namespace stapes
