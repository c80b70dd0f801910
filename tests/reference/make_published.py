"""Writes a thin sample of what transformers 4.56.2 computes from two published checkpoints, in f32."""

import json
from pathlib import Path

import torch
import transformers as hf
from safetensors.torch import save_file

OUT = Path(__file__).parent / "published"
FRAME_STEP = 16
TOKEN_STEP = 41
PROMPTS = ("The smallest bone in the ear is", "In 1969, two astronauts", "def fibonacci(n):\n", "Ẹ kú àárọ̀, 世界")
SEARCHES = ({}, {"num_beams": 5}, {"num_beams": 5, "no_repeat_ngram_size": 2, "early_stopping": True})


def vowel():
    """A second of harmonics on a gliding pitch, with noise: no recording is needed to make it."""
    time = torch.arange(16000) / 16000
    phase = 2 * torch.pi * (110 * time + 30 * time**2)
    sound = sum(torch.sin(k * phase) / k for k in range(1, 20)) * torch.sin(3 * torch.pi * time) ** 2
    sound = sound + 0.02 * torch.randn(16000)
    return (sound - sound.mean()) / sound.std()


@torch.no_grad()
def main():
    torch.manual_seed(0)
    OUT.mkdir(exist_ok=True)
    waveform = vowel()
    heard = hf.Wav2Vec2ForCTC.from_pretrained("facebook/wav2vec2-base-960h")(waveform[None], output_hidden_states=True)
    tensors = {f"hidden.{layer}": state[0, ::FRAME_STEP] for layer, state in enumerate(heard.hidden_states)}
    tensors |= {"waveform": waveform, "ctc_logits": heard.logits[0]}

    gpt2 = hf.GPT2LMHeadModel.from_pretrained("openai-community/gpt2")
    tokenizer = hf.AutoTokenizer.from_pretrained("openai-community/gpt2")
    ids = tokenizer(PROMPTS[0], return_tensors="pt").input_ids
    tensors |= {"ids": ids[0].int(), "logits": gpt2(ids).logits[0].flatten()[::TOKEN_STEP]}
    save_file({name: tensor.contiguous().clone() for name, tensor in tensors.items()}, OUT / "expected.safetensors")

    cases = []
    for prompt in PROMPTS:
        inputs = tokenizer(prompt, return_tensors="pt")
        for search in SEARCHES:
            config = {"eos_token_id": 50256, "max_new_tokens": 20} | search
            tokens = gpt2.generate(**inputs, pad_token_id=0, **config)[0, inputs.input_ids.shape[1] :]
            cases.append(json.dumps({"prompt": prompt, "config": config, "tokens": tokens.tolist()}))
    (OUT / "searches.json").write_text("[\n" + ",\n".join(cases) + "\n]\n")


if __name__ == "__main__":
    main()
