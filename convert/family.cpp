#include "convert/family.h"

#include <fmt/format.h>

#include <algorithm>

#include "runtime/error.h"

namespace stapes {
namespace {

const Family kWav2Vec2 = {
    .model_types = {"wav2vec2", "hubert", "wavlm"},
    .prefixes = {"wav2vec2.", "hubert.", "wavlm."},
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
            // WavLM
            {"buckets", {"encoder.layers.0.attention.rel_attn_embed"}},
            {"blocks.#.attention.gate", {"encoder.layers.#.attention.gru_rel_pos_linear"}},
            {"blocks.#.attention.gate_constant", {"encoder.layers.#.attention.gru_rel_pos_const"}, Layout::bare},
            // x-vectors
            {"layer_mix", {"layer_weights"}, Layout::bare},
            {"delay_projection", {"projector"}},
            {"delays.#", {"tdnn.#.kernel"}},
            {"embedding", {"feature_extractor"}},
        },
    .ignored = {"masked_spec_embed", "quantizer.*", "project_q.*", "project_hid.*", "classifier.*", "objective.*"},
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

const Family kLlama = {
    .model_types = {"llama"},
    .prefixes = {"model."},
    .rules =
        {
            {"tokens", {"embed_tokens"}},
            {"blocks.#.attention.norm", {"layers.#.input_layernorm"}},
            {"blocks.#.attention.qkv",
             {"layers.#.self_attn.q_proj", "layers.#.self_attn.k_proj", "layers.#.self_attn.v_proj"},
             Layout::heads},
            {"blocks.#.attention.output", {"layers.#.self_attn.o_proj"}},
            {"blocks.#.feed_forward.norm", {"layers.#.post_attention_layernorm"}},
            {"blocks.#.feed_forward.up", {"layers.#.mlp.gate_proj", "layers.#.mlp.up_proj"}},
            {"blocks.#.feed_forward.down", {"layers.#.mlp.down_proj"}},
            {"norm", {"norm"}},
            {"head", {"lm_head"}},
        },
    // Saved frequencies, and the output matrix where it is tied to the embedding.
    .ignored = {"*rotary_emb.inv_freq", "lm_head.weight"},
    .wanted = {"tokenizer.json", "tokenizer_config.json"},
    .int8_scales = Int8Scales::per_group,
    .more_tokenizer_files = {"tokenizer.model", "chat_template.jinja", "chat_template.json"},
};

const Family kBert = {
    .model_types = {"bert", "roberta"},
    .prefixes = {"bert.", "roberta."},
    .rules =
        {
            {"tokens", {"embeddings.word_embeddings"}},
            {"all_positions", {"embeddings.position_embeddings"}},
            {"types", {"embeddings.token_type_embeddings"}},
            {"norm", {"embeddings.LayerNorm"}},
            {"blocks.#.attention.qkv",
             {"encoder.layer.#.attention.self.query", "encoder.layer.#.attention.self.key",
              "encoder.layer.#.attention.self.value"}},
            {"blocks.#.attention.output", {"encoder.layer.#.attention.output.dense"}},
            {"blocks.#.attention.norm", {"encoder.layer.#.attention.output.LayerNorm"}},
            {"blocks.#.feed_forward.up", {"encoder.layer.#.intermediate.dense"}},
            {"blocks.#.feed_forward.down", {"encoder.layer.#.output.dense"}},
            {"blocks.#.feed_forward.norm", {"encoder.layer.#.output.LayerNorm"}},
        },
    // Saved index buffers, and the head of every task.
    .ignored = {"embeddings.*_ids", "pooler.*", "cls.*", "lm_head.*", "classifier.*", "qa_outputs.*"},
    .wanted = {"tokenizer.json"},
    .int8_scales = Int8Scales::per_row,
    .more_tokenizer_files = {"vocab.txt"},
};

const Family kMel = {.model_types = {"mel"}, .is_config_only = true};

}  // namespace

const Family& family_of(std::string_view model_type) {
  std::vector<std::string_view> known;
  for (const Family* family : {&kWav2Vec2, &kMel, &kGpt2, &kLlama, &kBert}) {
    if (std::ranges::count(family->model_types, model_type) > 0) return *family;
    known.insert(known.end(), family->model_types.begin(), family->model_types.end());
  }
  fail("the config's model_type is \"{:.80}\", but stapes converts only {}", model_type, fmt::join(known, ", "));
}

}  // namespace stapes
