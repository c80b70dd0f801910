"""Times the speech translator beside PyTorch on the same weights, inputs and threads.

python bench/peers/translate.py --stapes build/stapes
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import harness
import torch
import transformers as hf
from safetensors.torch import load_file
from twin import Translator


class PyTorch:
    """Inference has every weight in the type."""

    def __init__(self, args: argparse.Namespace, dtype: torch.dtype, adapter: Path, clips: list[torch.Tensor]) -> None:
        self.args = args
        self.dtype = dtype
        self.clip = clips[0]
        self.encoder = hf.AutoModel.from_pretrained(args.encoder, num_hidden_layers=args.layer).to(args.device, dtype)
        self.translator, self.trainee = (
            Translator(args.decoder, self.encoder.config.hidden_size, pool=args.pool).eval() for _ in range(2)
        )
        for model in (self.translator, self.trainee):
            model.load(load_file(adapter))
            model.to(args.device, dtype)
        parameters = [parameter for parameter, _ in self.trainee.trained().values()]
        for parameter in parameters:
            parameter.data = parameter.data.float()
        self.optimizer = torch.optim.AdamW(parameters, lr=1e-4, fused=True)
        self.features = [self.encode(clip).float() for clip in clips]
        tokenizer = hf.AutoTokenizer.from_pretrained(args.decoder)
        self.target = torch.tensor([*tokenizer.encode(" " + harness.TEXT), tokenizer.eos_token_id], device=args.device)

    @torch.no_grad()
    def encode(self, clip: torch.Tensor) -> torch.Tensor:
        return self.translator.pooled(self.encoder(clip[None].to(self.args.device, self.dtype)).last_hidden_state[0])

    def training_step(self) -> list[float]:
        loss = partial(self.trainee.loss, self.features, [self.target] * len(self.features))
        return harness.time_training(loss, self.optimizer, self.dtype)

    def clips_to_text(self, beams: int) -> list[float]:
        settings = {"num_beams": beams, "min_new_tokens": self.args.tokens, "max_new_tokens": self.args.tokens}
        return harness.time_repeats(lambda: self.translator.generate(self.encode(self.clip), **settings))


def main(args: argparse.Namespace, folder: Path) -> None:
    harness.start(args, folder)
    if args.random_weights:
        args.encoder = harness.save_random(hf.Wav2Vec2Model(hf.Wav2Vec2Config()), folder / "encoder")
        args.decoder = harness.save_random(hf.GPT2LMHeadModel(hf.GPT2Config()), folder / "decoder")
    clips = harness.write_clips(folder / "clips.jsonl", [args.seconds] * args.batch)
    models = ("--encoder", args.encoder, "--decoder", args.decoder)
    options = ("--recipe", "translate", *models, "--pool", args.pool, "--layer", args.layer)
    ours = harness.stapes_sides(args, folder, options)
    peers = [PyTorch(args, dtype, ours[0].adapter, clips) for dtype in harness.PYTORCH_TYPES.values()]
    sides: list[harness.Stapes | PyTorch] = [*ours, *peers]

    for beams, search in ((1, "greedy"), (5, "5 beams")):
        timers = [partial(side.clips_to_text, beams=beams) for side in sides]
        harness.compare(f"A {args.seconds:g} s clip to {args.tokens} tokens, {search}", timers, args.rounds)
    harness.compare(f"A training step on {args.batch} such clips", [side.training_step for side in sides], args.rounds)


if __name__ == "__main__":
    parser = harness.make_parser(__doc__)
    parser.add_argument("--encoder", default="facebook/wav2vec2-base-960h")
    parser.add_argument("--decoder", default="openai-community/gpt2")
    parser.add_argument("--layer", type=int, default=6, help="both sides run the encoder only that far")
    parser.add_argument("--pool", type=int, default=2)
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args(), Path(scratch))
