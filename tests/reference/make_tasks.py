"""Writes what transformers 4.56.2 and PyTorch get from the tiny GPT-2: searches, adapter gradients and training."""

import json
from pathlib import Path

import torch
import transformers as hf
from safetensors.torch import save_file
from twin import Translator

HERE = Path(__file__).parent
GPT2 = HERE / "models" / "gpt2"
OUT = HERE / "tasks"

ENCODER_WIDTH = 32
CLIP_FRAMES = (7, 1, 19, 12)
TEXT_TOKENS = (5, 9, 1, 3)
TRAINING_STEPS = 50
PROMPTS = ("the", "one two three four", "the smallest bone", "zero, nine")
# A random model soon loops on one token, which every search agrees on. Banning repeats keeps the beams apart.
VARIED = {"no_repeat_ngram_size": 2}
SEARCHES = (
    {},
    {"no_repeat_ngram_size": 1, "min_new_tokens": 12},
    {"repetition_penalty": 1.5},
    {"num_beams": 5},
    {"num_beams": 2} | VARIED,
    {"num_beams": 4} | VARIED,
    {"num_beams": 4, "early_stopping": True} | VARIED,
    {"num_beams": 4, "early_stopping": "never", "length_penalty": 2.0} | VARIED,
    {"num_beams": 4, "length_penalty": 0.0} | VARIED,
    {"num_beams": 4, "length_penalty": -0.5, "min_new_tokens": 4} | VARIED,
    {"num_beams": 3, "repetition_penalty": 3.0, "eos_token_id": [299, 206, 94]},
)


@torch.no_grad()
def text_searches():
    model = hf.GPT2LMHeadModel.from_pretrained(GPT2)
    tokenizer = hf.AutoTokenizer.from_pretrained(GPT2)
    for prompt in PROMPTS:
        ids = tokenizer(prompt, return_tensors="pt").input_ids
        for search in SEARCHES:
            config = {"eos_token_id": model.config.eos_token_id, "max_new_tokens": 16} | search
            whole = model.generate(ids, attention_mask=torch.ones_like(ids), pad_token_id=0, **config)
            new = whole[0, ids.shape[1] :]
            logprobs = model(whole).logits[0, ids.shape[1] - 1 : -1].log_softmax(-1)
            logprob = logprobs.gather(1, new[:, None]).sum().item()
            yield {"prompt": ids[0].tolist(), "config": config, "tokens": new.tolist(), "logprob": round(logprob, 5)}


def train(translator, features, targets):
    """Alternates between the first two clips and the last two."""
    parameters = [parameter for parameter, _ in translator.trained().values()]
    optimizer = torch.optim.AdamW(parameters, lr=1e-3, betas=(0.9, 0.98), weight_decay=0.01)
    for step in range(TRAINING_STEPS):
        half = slice(2 * (step % 2), 2 * (step % 2) + 2)
        optimizer.zero_grad()
        loss = translator.loss(features[half], targets[half])
        loss.backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
        yield loss.item()


def main():
    torch.manual_seed(0)
    translator = Translator(GPT2, ENCODER_WIDTH).eval()
    with torch.no_grad():
        for name, (parameter, _) in translator.trained().items():
            parameter.normal_(1.0 if name.endswith("norm.weight") else 0.0, 0.15)
    end = translator.decoder.config.eos_token_id
    features = [torch.randn(frames, ENCODER_WIDTH) for frames in CLIP_FRAMES]
    targets = [torch.cat([torch.randint(end, (count - 1,)), torch.tensor([end])]) for count in TEXT_TOKENS]

    tensors = {f"weights.{name}": value for name, value in translator.export().items()}
    adapter_searches = [
        {"clip": clip, "config": config, "tokens": translator.generate(features[clip], **config)}
        for clip in range(len(features))
        for config in ({"eos_token_id": end, "max_new_tokens": 10, "num_beams": beams} | VARIED for beams in (1, 4))
    ]
    loss = translator.loss(features, targets)
    loss.backward()
    tensors |= {f"gradient.{name}": value for name, value in translator.export(lambda p: p.grad).items()}
    tensors |= {f"features.{clip}": value for clip, value in enumerate(features)}
    tensors |= {f"targets.{clip}": value.int() for clip, value in enumerate(targets)}
    tensors |= {"loss": loss.detach()[None], "training_losses": torch.tensor([*train(translator, features, targets)])}

    OUT.mkdir(exist_ok=True)
    save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, OUT / "adapter.safetensors")
    for name, cases in (("text_searches", text_searches()), ("adapter_searches", adapter_searches)):
        (OUT / f"{name}.json").write_text("[\n" + ",\n".join(json.dumps(case) for case in cases) + "\n]\n")


if __name__ == "__main__":
    main()
