#include "tasks/generate.h"

#include <nlohmann/json.hpp>

#include "models/config.h"
#include "runtime/error.h"
#include "tasks/decoding/scheduler.h"

namespace stapes {
namespace {

nlohmann::json generation_config_of(const Model& decoder) {
  const ModelFile& file = decoder.file();
  if (file.metadata().contains("generation")) return file.json("generation");
  nlohmann::json config = file.json("config");
  // Older releases of transformers wrote this default into every config, and newer ones read it as "not set".
  if (config.contains("max_length") && config["max_length"] == 20) config.erase("max_length");
  config.emplace("bos_token_id", decoder.decoder().default_start_token);
  config.emplace("eos_token_id", decoder.decoder().default_end_token);
  return config;
}

}  // namespace

SearchSettings search_settings_of(const Model& decoder, int prompt_tokens) {
  return blaming(decoder.name(), [&] { return read_search_settings(generation_config_of(decoder), prompt_tokens); });
}

int32_t start_token_of(const Model& decoder) {
  return blaming(decoder.name(), [&] {
    const nlohmann::json config = generation_config_of(decoder);
    const int token = Config(config).integer("bos_token_id", -1, 0, decoder.decoder().vocabulary - 1);
    if (token < 0) fail("its config has no bos_token_id, so there is no token to start a text with");
    return token;
  });
}

Continuation generate(const Model& decoder, std::string_view prompt, const SearchOptions& options) {
  Scheduler scheduler(decoder);
  const std::unique_ptr<Tokenizer> tokenizer = tokenizer_of(decoder.file());
  DecodeRequest request{.prompt = blaming("the prompt", [&] { return tokenizer->encode(prompt); }),
                        .random = Random(options.seed)};
  if (request.prompt.empty()) request.prompt = {start_token_of(decoder)};
  request.settings = override_with(search_settings_of(decoder, static_cast<int>(request.prompt.size())), options);

  Decoded decoded;
  request.on_done = [&](Decoded result) { decoded = std::move(result); };
  blaming(decoder.name(), [&] {
    scheduler.admit({request});
    while (scheduler.active() > 0) scheduler.step();
    if (!decoded.error.empty()) throw Error(decoded.error);
  });
  return {tokenizer->decode(decoded.hypothesis.tokens), decoded.hypothesis};
}

}  // namespace stapes
