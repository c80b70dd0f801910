"""Writes the tiny random checkpoints under models/, each with what transformers computes from it.

Run with transformers 4.56.2. Together the checkpoints cover every architecture and every file layout.
"""

import json
import shutil
import tempfile
from pathlib import Path

import torch
import transformers as hf
from safetensors.torch import save_file
from tokenizers import ByteLevelBPETokenizer
from transformers import audio_utils

MODELS = Path(__file__).parent / "models"
CLIP_SAMPLES = (4000, 6731)
CTC_TOKENS = ["<pad>", "<s>", "</s>", "<unk>", "|", *"ETAONIHSRDLUMWCFGYPBVK'XJQZ"]
END_OF_TEXT = "<|endoftext|>"
TOKENIZER_TEXT = """the stapes is the smallest bone in the ear, and it passes the sound on to the inner ear.
zero one two three four five six seven eight nine, then one and then another one in the other ear."""

# The convolutions keep their true kernels and strides, which are the library's defaults.
ENCODER = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 48,
    "conv_dim": [16] * 7,
    "num_conv_pos_embeddings": 16,
    "num_conv_pos_embedding_groups": 4,
    "vocab_size": len(CTC_TOKENS),
}
PRE_NORM = {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "conv_bias": True}
# The clips have 12 and 20 frames, so they reach the exact buckets, the logarithmic ones and the last.
BUCKETS = {"num_buckets": 16, "max_bucket_distance": 14}
X_VECTOR = {"tdnn_dim": [16, 16, 16, 16, 28], "xvector_output_dim": 24}
X_VECTOR_SAMPLES = (5200, 8731)  # the first is the shortest that has a deviation
SMALL_LLAMA = {
    "vocab_size": 40,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "max_position_embeddings": 256,
}
CHAT_TEMPLATE = (
    "{% for message in messages %}{{ '<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>\\n' }}"
    "{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)
TEXT_ENCODER = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 48}
TEXTS = ("the smallest bone passes sound, 1 2 3!", "one ear")


def randomised(model, gain=1.0):
    """Draws every parameter afresh: the library's zero biases and unit norms would hide a wrong mapping."""
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if parameter.dim() == 1:
                parameter.normal_(1.0 if name.endswith("weight") else 0.0, 0.2)
            elif name.endswith("original0"):
                parameter.uniform_(0.5, 2.0)
            else:
                parameter.normal_(0.0, gain * parameter[0].numel() ** -0.5)
    return model.eval()


def save_expected(folder, tensors):
    save_file({name: tensor.contiguous().clone() for name, tensor in tensors.items()}, folder / "expected.safetensors")


def save_ctc_tokenizer(folder):
    vocab = folder / "vocab.json"
    vocab.write_text(json.dumps({token: index for index, token in enumerate(CTC_TOKENS)}))
    hf.Wav2Vec2CTCTokenizer(vocab).save_pretrained(folder)


@torch.no_grad()
def make_encoder(name, model_class, options, *, normalise=True, **save_options):
    folder = MODELS / name
    model = randomised(model_class(model_class.config_class(**ENCODER | options)))
    model.save_pretrained(folder, **save_options)
    extractor = hf.Wav2Vec2FeatureExtractor(do_normalize=normalise)
    extractor.save_pretrained(folder)
    has_head = hasattr(model, "lm_head")
    if has_head:
        save_ctc_tokenizer(folder)

    expected = {}
    for clip, samples in enumerate(CLIP_SAMPLES):
        sound = 0.3 * torch.randn(samples) + 0.05
        waveform = extractor(sound.numpy(), sampling_rate=16000, return_tensors="pt").input_values
        result = model.base_model(waveform, output_hidden_states=True)
        expected[f"waveform.{clip}"] = waveform[0]
        expected[f"output.{clip}"] = result.last_hidden_state[0]
        expected |= {f"hidden.{clip}.{layer}": state[0] for layer, state in enumerate(result.hidden_states)}
        if has_head:
            expected[f"logits.{clip}"] = model(waveform).logits[0]
    save_expected(folder, expected)


@torch.no_grad()
def make_x_vector(name, model_class, options):
    folder = MODELS / name
    model = randomised(model_class(model_class.config_class(**ENCODER | X_VECTOR | options)))
    if model.config.use_weighted_layer_sum:
        model.layer_weights.normal_()
    model.save_pretrained(folder)
    hf.Wav2Vec2FeatureExtractor(do_normalize=False).save_pretrained(folder)
    waveforms = [0.3 * torch.randn(samples) for samples in X_VECTOR_SAMPLES]
    save_outputs(folder, waveforms, lambda waveform: model(waveform[None]).embeddings)


def save_outputs(folder, waveforms, encode):
    """For an encoder whose only state is its output."""
    expected = {}
    for clip, waveform in enumerate(waveforms):
        output = encode(waveform)
        expected |= {f"waveform.{clip}": waveform, f"output.{clip}": output, f"hidden.{clip}.0": output}
    save_expected(folder, expected)


def make_mel(name, options):
    folder = MODELS / name
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps({"model_type": "mel"} | options, indent=2) + "\n")
    framing = {"sampling_rate": 16000, "win_length": 400, "hop_length": 160, "n_fft": 512}
    config = framing | {"num_mel_bins": 80, "fmin": 0, "fmax": 8000, "mel_floor": 1e-10} | options
    filters = audio_utils.mel_filter_bank(
        config["n_fft"] // 2 + 1,
        config["num_mel_bins"],
        config["fmin"],
        config["fmax"],
        config["sampling_rate"],
        mel_scale="slaney",
    )

    def encode(waveform):
        spectrogram = audio_utils.spectrogram(
            waveform.numpy(),
            audio_utils.window_function(config["win_length"], "hann"),
            frame_length=config["win_length"],
            hop_length=config["hop_length"],
            fft_length=config["n_fft"],
            power=2.0,
            center=False,
            mel_filters=filters,
            mel_floor=config["mel_floor"],
            log_mel="log",
        )
        return torch.from_numpy(spectrogram.T)

    loud = 0.3 * torch.sin(0.09 * torch.arange(1500)) + 0.05 * torch.randn(1500)
    quiet_then_silent = torch.cat([10 ** (-70 / 20) * torch.randn(700), torch.zeros(600)])
    save_outputs(folder, [loud, quiet_then_silent], encode)


def make_byte_level_tokenizer(tokenizer_class, first=(), last=()):
    """299 tokens, between the special ones."""
    trainer = ByteLevelBPETokenizer()
    trainer.train_from_iterator([TOKENIZER_TEXT], vocab_size=299, min_frequency=1, show_progress=False)
    with tempfile.TemporaryDirectory() as scratch:
        vocab, merges = trainer.save_model(scratch)
        tokens = [*first, *sorted(trainer.get_vocab(), key=trainer.token_to_id), *last]
        Path(vocab).write_text(json.dumps({token: index for index, token in enumerate(tokens)}))
        return tokenizer_class(vocab, merges, model_max_length=128)


def favour_end(model, end):
    """Lengthens the end token's embedding until it is the best next token at one place in 50 of random text."""
    ids = torch.randint(end, (16, 32))
    embedding = model.get_output_embeddings().weight[end]
    embedding *= model(ids).logits[..., end].mean().sign()
    while (model(ids).logits.argmax(-1) == end).float().mean() < 0.02:
        embedding *= 1.05


@torch.no_grad()
def make_gpt2():
    folder = MODELS / "gpt2"
    tokenizer = make_byte_level_tokenizer(hf.GPT2TokenizerFast, last=[END_OF_TEXT])
    end = tokenizer.eos_token_id
    shape = {"n_positions": 128, "n_embd": 64, "n_inner": 96, "n_layer": 2, "n_head": 4}
    config = hf.GPT2Config(vocab_size=len(tokenizer), bos_token_id=end, eos_token_id=end, **shape)
    # Blocks that outweigh the tied embedding keep greedy search from repeating its last token.
    model = randomised(hf.GPT2LMHeadModel(config), gain=2.0)
    model.transformer.wpe.weight *= 4
    model.transformer.wte.weight *= 2
    favour_end(model, end)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)

    ids = tokenizer(TEXTS[0], return_tensors="pt").input_ids
    save_expected(folder, {"ids": ids[0].int(), "logits": model(ids).logits[0]})


def save_llama(folder, model, ids, **save_options):
    """In bf16, as Llamas are published. The reference is loaded afresh, because a cast also rounds the frequencies."""
    model.bfloat16().save_pretrained(folder, **save_options)
    model = hf.LlamaForCausalLM.from_pretrained(folder, dtype=torch.float32)
    save_expected(folder, {"ids": ids[0].int(), "logits": model(ids).logits[0]})
    return model


@torch.no_grad()
def make_llama():
    folder = MODELS / "llama"
    tokenizer = make_byte_level_tokenizer(hf.GPT2TokenizerFast, last=[END_OF_TEXT])
    tokenizer.add_special_tokens({"additional_special_tokens": ["<|im_start|>", "<|im_end|>"]})
    tokenizer.chat_template = CHAT_TEMPLATE
    tokenizer.model_max_length = 1024
    tokenizer.save_pretrained(folder)
    end = tokenizer.eos_token_id
    shape = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4, "num_key_value_heads": 2}
    text = {"vocab_size": len(tokenizer), "bos_token_id": end, "eos_token_id": end, "max_position_embeddings": 1024}
    model = randomised(hf.LlamaForCausalLM(hf.LlamaConfig(**SMALL_LLAMA | shape | text)))
    model.model.embed_tokens.weight *= 8
    model.lm_head.weight *= 2
    favour_end(model, end)
    model = save_llama(folder, model, tokenizer(TEXTS[0], return_tensors="pt").input_ids)

    cases = []
    for prompt in TEXTS:
        inputs = tokenizer(prompt, return_tensors="pt")
        for search in ({}, {"num_beams": 4}, {"num_beams": 3, "no_repeat_ngram_size": 2, "early_stopping": True}):
            config = {"eos_token_id": end, "max_new_tokens": 12} | search
            tokens = model.generate(**inputs, pad_token_id=0, **config)[0, inputs.input_ids.shape[1] :]
            cases.append(json.dumps({"prompt": prompt, "config": config, "tokens": tokens.tolist()}))
    (folder / "searches.json").write_text("[\n" + ",\n".join(cases) + "\n]\n")


@torch.no_grad()
def make_small_llama(name, options, **save_options):
    model = randomised(hf.LlamaForCausalLM(hf.LlamaConfig(**SMALL_LLAMA | options)))
    save_llama(MODELS / name, model, torch.randint(model.config.vocab_size, (1, 40)), **save_options)


def make_llamas():
    make_llama()
    # With so short an original context, some pairs are kept, some slowed, and some lie between.
    stretch = {"factor": 8.0, "original_max_position_embeddings": 32}
    llama3 = {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0} | stretch
    wide_heads = {"num_attention_heads": 3, "num_key_value_heads": 1, "head_dim": 16}
    make_small_llama(
        "llama-3-tied",
        wide_heads | {"tie_word_embeddings": True, "rope_theta": 500.0, "rope_scaling": llama3},
        max_shard_size="20KB",
    )
    biases = {"attention_bias": True, "mlp_bias": True, "num_key_value_heads": 1, "rms_norm_eps": 1e-2}
    make_small_llama("llama-linear-biased", biases | {"rope_scaling": {"type": "linear", "factor": 4.0}})
    make_small_llama("llama-yarn", {"rope_scaling": {"rope_type": "yarn"} | stretch})


def make_word_piece_tokenizer():
    letters = "abcdefghijklmnopqrstuvwxyz0123456789"
    words = sorted(set(TOKENIZER_TEXT.replace(",", "").replace(".", "").split()))
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *".,!?'-", *letters, *("##" + c for c in letters), *words]
    with tempfile.TemporaryDirectory() as scratch:
        vocab = Path(scratch) / "vocab.txt"
        vocab.write_text("\n".join(tokens) + "\n")
        return hf.BertTokenizerFast(vocab, model_max_length=128)


@torch.no_grad()
def make_text_encoder(name, model_class, tokenizer, options):
    folder = MODELS / name
    model = randomised(model_class(model_class.config_class(vocab_size=len(tokenizer), **TEXT_ENCODER | options)))
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    expected = {}
    for index, text in enumerate(TEXTS):
        ids = tokenizer(text, return_tensors="pt").input_ids
        states = model.base_model(ids, output_hidden_states=True).hidden_states
        expected[f"ids.{index}"] = ids[0].int()
        expected |= {f"hidden.{index}.{layer}": state[0] for layer, state in enumerate(states)}
    save_expected(folder, expected)


def make_text_encoders():
    word_piece = make_word_piece_tokenizer()
    make_text_encoder("bert", hf.BertForPreTraining, word_piece, {"max_position_embeddings": 128})
    make_text_encoder("bert-bare", hf.BertModel, word_piece, {"max_position_embeddings": 24, "num_hidden_layers": 1})
    byte_level = make_byte_level_tokenizer(hf.RobertaTokenizerFast, ["<s>", "<pad>", "</s>", "<unk>"], ["<mask>"])
    roberta = {"max_position_embeddings": 130, "type_vocab_size": 1, "layer_norm_eps": 1e-5}
    make_text_encoder("roberta", hf.RobertaForMaskedLM, byte_level, roberta)


def make_legacy_pickle():
    """hubert-group again, as PyTorch wrote it before 1.6: the old names, strided tensors and one shared storage."""
    folder = MODELS / "hubert-group-legacy"
    shutil.copytree(MODELS / "hubert-group", folder, ignore=shutil.ignore_patterns("*.safetensors"))
    weights = hf.HubertModel.from_pretrained(MODELS / "hubert-group").state_dict()
    storage = torch.empty(sum(tensor.numel() for tensor in weights.values()))
    offset = 0
    for name, tensor in list(weights.items()):
        backwards = tuple(reversed(range(tensor.dim())))
        strided = storage[offset : offset + tensor.numel()].view(tensor.shape[::-1]).permute(backwards)
        offset += tensor.numel()
        del weights[name]
        old_name = name.replace("parametrizations.weight.original0", "weight_g")
        old_name = old_name.replace("parametrizations.weight.original1", "weight_v")
        old_name = old_name.replace("layer_norm.weight", "layer_norm.gamma").replace(
            "layer_norm.bias", "layer_norm.beta"
        )
        weights[old_name] = strided.copy_(tensor)
    torch.save(weights, folder / "pytorch_model.bin", _use_new_zipfile_serialization=False)


def main():
    shutil.rmtree(MODELS, ignore_errors=True)
    torch.manual_seed(0)
    quantizer = {"codevector_dim": 8, "proj_codevector_dim": 8, "num_codevectors_per_group": 4}
    make_encoder("wav2vec2-group-ctc", hf.Wav2Vec2ForCTC, {})
    make_encoder("xlsr-layer", hf.Wav2Vec2ForPreTraining, PRE_NORM | quantizer, safe_serialization=False)
    make_encoder("hubert-group", hf.HubertModel, {"feat_proj_layer_norm": False}, normalise=False)
    make_encoder("hubert-layer-ctc", hf.HubertForCTC, PRE_NORM, max_shard_size="40KB")
    torch.manual_seed(1)  # with this seed, about half of all greedy texts end within 30 tokens
    make_gpt2()
    make_legacy_pickle()
    torch.manual_seed(2)
    make_encoder("wavlm", hf.WavLMModel, BUCKETS, normalise=False)
    make_encoder("wavlm-layer-ctc", hf.WavLMForCTC, BUCKETS | PRE_NORM)
    make_x_vector("xvector", hf.WavLMForXVector, BUCKETS | {"use_weighted_layer_sum": True})
    make_x_vector("xvector-wav2vec2", hf.Wav2Vec2ForXVector, PRE_NORM | {"num_hidden_layers": 1})
    make_mel("mel", {})
    telephone = {"sampling_rate": 8000, "win_length": 255, "hop_length": 100, "n_fft": 256}
    make_mel("mel-narrow", telephone | {"num_mel_bins": 23, "fmin": 300, "fmax": 3400, "mel_floor": 1e-5})
    torch.manual_seed(3)
    make_llamas()
    torch.manual_seed(4)
    make_text_encoders()


if __name__ == "__main__":
    main()
