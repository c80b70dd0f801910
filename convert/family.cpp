#include "convert/family.h"

#include <fmt/format.h>

#include <algorithm>

#include "runtime/error.h"

namespace stapes {
namespace {

const Family kWav2Vec2 = {
    .model_types = {"wav2vec2", "hubert"},
    .prefixes = {"wav2vec2.", "hubert."},
    .rules =
        {
            {"convs.#", {"feature_extractor.conv_layers.#.conv"}, Layout::conv},
            {"convs.#.norm", {"feature_extractor.conv_layers.#.layer_norm"}},
            {"projection.norm", {"feature_projection.layer_norm"}},
            {"projection", {"feature_projection.projection"}},
            {"positions", {"encoder.pos_conv_embed.conv"}, Layout::weight_normed},
            {"norm", {"encoder.layer_norm"}},
            {"blocks.#.attention.norm", {"encoder.layers.#.layer_norm"}},
            {"blocks.#.attention.qkv",
             {"encoder.layers.#.attention.q_proj", "encoder.layers.#.attention.k_proj",
              "encoder.layers.#.attention.v_proj"}},
            {"blocks.#.attention.output", {"encoder.layers.#.attention.out_proj"}},
            {"blocks.#.feed_forward.norm", {"encoder.layers.#.final_layer_norm"}},
            {"blocks.#.feed_forward.up", {"encoder.layers.#.feed_forward.intermediate_dense"}},
            {"blocks.#.feed_forward.down", {"encoder.layers.#.feed_forward.output_dense"}},
            {"ctc_head", {"lm_head"}},
        },
    .ignored = {"masked_spec_embed", "quantizer.*", "project_q.*", "project_hid.*"},
    .wanted = {"preprocessor_config.json", "vocab.json"},
    .int8_scales = Int8Scales::per_row,
};

const Family kGpt2 = {
    .model_types = {"gpt2"},
    .prefixes = {"transformer."},
    .rules =
        {
            {"tokens", {"wte"}},
            {"positions", {"wpe"}},
            {"blocks.#.attention.norm", {"h.#.ln_1"}},
            {"blocks.#.attention.qkv", {"h.#.attn.c_attn"}, Layout::transposed},
            {"blocks.#.attention.output", {"h.#.attn.c_proj"}, Layout::transposed},
            {"blocks.#.feed_forward.norm", {"h.#.ln_2"}},
            {"blocks.#.feed_forward.up", {"h.#.mlp.c_fc"}, Layout::transposed},
            {"blocks.#.feed_forward.down", {"h.#.mlp.c_proj"}, Layout::transposed},
            {"norm", {"ln_f"}},
            {"head", {"lm_head"}},
        },
    // Saved causal masks, and the output matrix where it is tied to the embedding.
    .ignored = {"h.*.attn.bias", "h.*.attn.masked_bias", "lm_head.weight"},
    .wanted = {"tokenizer.json"},
    .int8_scales = Int8Scales::per_group,
};

}  // namespace

const Family& family_of(std::string_view model_type) {
  std::vector<std::string_view> known;
  for (const Family* family : {&kWav2Vec2, &kGpt2}) {
    if (std::ranges::count(family->model_types, model_type) > 0) return *family;
    known.insert(known.end(), family->model_types.begin(), family->model_types.end());
  }
  fail("the config's model_type is \"{:.80}\", but stapes converts only {}", model_type, fmt::join(known, ", "));
}

}  // namespace stapes
