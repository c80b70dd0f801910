"""Writes what PyTorch gets from prefix adapters on the tiny GPT-2 and Llama: losses, gradients and searches."""

import json
from pathlib import Path

import torch
import transformers as hf
from prefix_twin import PROSODY_WIDTH, PrefixAdapter, generate, summed_loss
from safetensors.torch import save_file

HERE = Path(__file__).parent
OUT = HERE / "tasks"

CLIP_FRAMES = (7, 1, 19, 12)
TEXT_TOKENS = (5, 9, 1, 3)
CLASSES = (2, 0, -1, 1)  # of one factor, which the third clip lacks
FACTOR_WEIGHT = 0.5
START = 1
FRONT = {"encoder_width": 6, "encoder_layer": 2, "pool": 1}
QFORMER = FRONT | {"lstm_width": 8, "qformer_width": 16, "vector_tokens": 2, "prefix": 3}
CASES = {
    "qformer_gpt2": QFORMER | {"lstm_layers": 2, "qformer_layers": 1, "mix_layers": True, "prosody": "all"},
    "qformer_llama": QFORMER | {"lstm_layers": 0, "qformer_layers": 2, "attend_frames": True},
    "stack_llama": FRONT | {"stack": 3, "stack_width": 8, "mix_layers": True},
}


def make_case(name, shape):
    torch.manual_seed(0)
    decoder = hf.AutoModelForCausalLM.from_pretrained(HERE / "models" / name.split("_")[1], dtype=torch.float32)
    adapter = PrefixAdapter(shape, decoder.config.hidden_size)
    head = torch.nn.Linear(adapter.projection.out_features, max(CLASSES) + 1)
    with torch.no_grad():
        for weight, parts in adapter.trained().items():
            for parameter in parts:
                parameter.normal_(1.0 if weight.endswith("norm.weight") else 0.0, 0.25)
    features = [torch.randn(frames, adapter.states * shape["encoder_width"]) for frames in CLIP_FRAMES]
    prosody = torch.rand(len(features), PROSODY_WIDTH) - 0.5
    targets = [torch.randint(decoder.config.vocab_size, (count,)) for count in TEXT_TOKENS]

    vectors, prefixes = adapter(features, prosody)
    loss = summed_loss(decoder, START, prefixes, targets) / sum(TEXT_TOKENS)
    factors = torch.nn.functional.cross_entropy(head(vectors), torch.tensor(CLASSES), ignore_index=-1, reduction="sum")
    (loss + FACTOR_WEIGHT * factors / sum(TEXT_TOKENS)).backward()

    tensors = {"loss": loss.detach()[None]}
    for kind, part in (("weights", lambda p: p.detach()), ("gradient", lambda p: p.grad)):
        tensors |= {f"{kind}.{weight}": value for weight, value in adapter.export(part).items()}
        tensors |= {f"{kind}.factors.0.{weight}": part(value) for weight, value in head.named_parameters()}
    for clip, target in enumerate(targets):
        tensors |= {f"features.{clip}": features[clip], f"targets.{clip}": target.int()}
        tensors |= {f"prosody.{clip}": prosody[clip], f"factors.{clip}": torch.tensor([CLASSES[clip]]).int()}
    save_file({key: tensor.clone() for key, tensor in tensors.items()}, OUT / f"{name}.safetensors")

    searches = [
        {"clip": clip, "config": config, "tokens": generate(decoder, START, prefix.detach(), **config)}
        for clip, prefix in enumerate(prefixes)
        for config in ({"eos_token_id": 0, "max_new_tokens": 8, "num_beams": beams} for beams in (1, 3))
    ]
    return {"shape": shape, "searches": searches}


if __name__ == "__main__":
    cases = (f'"{name}": {json.dumps(make_case(name, shape))}' for name, shape in CASES.items())
    (OUT / "prefix_adapters.json").write_text("{\n" + ",\n".join(cases) + "\n}\n")
