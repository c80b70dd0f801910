"""Writes the tiny random checkpoints under models/, each with what transformers computes from it.

Run with transformers 4.56.2. Together the checkpoints cover every kind of encoder and every file layout.
"""

import json
import shutil
import tempfile
from pathlib import Path

import torch
import transformers as hf
from safetensors.torch import save_file
from tokenizers import ByteLevelBPETokenizer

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


def make_gpt2_tokenizer():
    trainer = ByteLevelBPETokenizer()
    trainer.train_from_iterator([TOKENIZER_TEXT], vocab_size=299, min_frequency=1, show_progress=False)
    with tempfile.TemporaryDirectory() as scratch:
        vocab, merges = trainer.save_model(scratch)
        Path(vocab).write_text(json.dumps(trainer.get_vocab() | {END_OF_TEXT: trainer.get_vocab_size()}))
        return hf.GPT2TokenizerFast(vocab, merges, model_max_length=128)


def favour_end(model, end):
    """Lengthens the end token's embedding until it is the best next token at one place in 50 of random text."""
    ids = torch.randint(end, (16, 32))
    embedding = model.transformer.wte.weight[end]
    embedding *= model(ids).logits[..., end].mean().sign()
    while (model(ids).logits.argmax(-1) == end).float().mean() < 0.02:
        embedding *= 1.05


@torch.no_grad()
def make_gpt2():
    folder = MODELS / "gpt2"
    tokenizer = make_gpt2_tokenizer()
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

    ids = tokenizer("the smallest bone passes sound, 1 2 3!", return_tensors="pt").input_ids
    save_expected(folder, {"ids": ids[0].int(), "logits": model(ids).logits[0]})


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


if __name__ == "__main__":
    main()
