"""Times stapes beside PyTorch on the same weights, inputs and threads: a clip to text, and a training step.

    python bench/peers/compare.py --stapes build/stapes

The contenders take turns for several rounds, so that a noisy moment costs them alike. Loading is left out on both
sides: stapes is timed between its lines of output, which also count reading the clip or its cached features.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import wave
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
import transformers as hf
from safetensors.torch import load_file

REFERENCE = Path(__file__).resolve().parents[2] / "tests" / "reference"
sys.path.insert(0, str(REFERENCE))
from twin import Translator

RATE = 16000
TEXT = "a small brown dog runs across the wet grass and jumps over a low fence to catch a ball"
REPEATS = 4  # in each round, after one that warms up

Timer = Callable[[], list[float]]


def save_random_models(folder: Path) -> tuple[str, str]:
    """The true shapes of wav2vec2-base and GPT-2, for a machine that cannot download them."""
    hf.Wav2Vec2Model(hf.Wav2Vec2Config()).save_pretrained(folder / "encoder")
    hf.GPT2LMHeadModel(hf.GPT2Config()).save_pretrained(folder / "decoder")
    hf.AutoTokenizer.from_pretrained(REFERENCE / "models" / "gpt2").save_pretrained(folder / "decoder")
    return str(folder / "encoder"), str(folder / "decoder")


def write_clips(folder: Path, count: int, seconds: float) -> list[torch.Tensor]:
    """Noise costs what speech does, since the number of tokens is fixed."""
    clips = (np.random.default_rng(0).normal(size=(count, int(seconds * RATE))) * 3000).astype("<i2")
    for index, samples in enumerate(clips):
        with wave.open(str(folder / f"{index}.wav"), "wb") as file:
            file.setparams((1, 2, RATE, 0, "NONE", ""))
            file.writeframes(samples.tobytes())
    rows = (json.dumps({"audio": f"{index}.wav", "text": TEXT}) + "\n" for index in range(count))
    (folder / "clips.jsonl").write_text("".join(rows))
    return [torch.from_numpy((samples - samples.mean()) / samples.std()).float() for samples in clips]


class Stapes:
    def __init__(self, args: argparse.Namespace, folder: Path) -> None:
        self.args = args
        self.folder = folder
        self.adapter = folder / "adapter.safetensors"

    def command(self, *arguments: object) -> list[str]:
        shared = ("--device", self.args.device, "--threads", self.args.threads)
        return [str(part) for part in (self.args.stapes, *arguments, *shared)]

    def training_step(self) -> list[float]:
        args = self.args
        manifest = self.folder / "clips.jsonl"
        command = self.command(
            *("train", "--recipe", "translate", "--encoder", args.encoder, "--decoder", args.decoder, "--force"),
            *("--train", manifest, "--dev", manifest, "-o", self.adapter, "--steps", REPEATS + 1, "--max-tokens", 1),
            *("--batch", args.batch, "--batch-frames", 10**9, "--pool", args.pool, "--layer", args.layer),
            *("--dropout", 0, "--mask", 0),
        )
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            sys.exit(result.stderr)
        log = [json.loads(line) for line in (self.folder / "adapter.log.jsonl").read_text().splitlines()]
        return [after - before for before, after in pairwise(line["seconds"] for line in log if "seconds" in line)]

    def clip_to_text(self, beams: int) -> list[float]:
        tokens = self.args.tokens
        command = self.command(
            *("run", self.adapter, *[self.folder / "0.wav"] * (REPEATS + 1), "--batch", 1, "--format", "json"),
            *("--beams", beams, "--min-tokens", tokens, "--max-tokens", tokens),
        )
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
            arrivals = [(time.perf_counter(), json.loads(line)) for line in process.stdout or ()]
        if [len(result["tokens"]) for _, result in arrivals] != [tokens] * (REPEATS + 1):
            sys.exit(f"no text of {tokens} tokens came from {' '.join(command)}")
        return [after - before for (before, _), (after, _) in pairwise(arrivals)]


class PyTorch:
    """Inference has every weight in the type. Training keeps the adapter in f32, and autocasts."""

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
        self.parameters = [parameter for parameter, _ in self.trainee.trained().values()]
        for parameter in self.parameters:
            parameter.data = parameter.data.float()
        self.optimizer = torch.optim.AdamW(self.parameters, lr=1e-4, fused=True)
        self.features = [self.encode(clip).float() for clip in clips]
        tokenizer = hf.AutoTokenizer.from_pretrained(args.decoder)
        self.target = torch.tensor([*tokenizer.encode(" " + TEXT), tokenizer.eos_token_id], device=args.device)

    @torch.no_grad()
    def encode(self, clip: torch.Tensor) -> torch.Tensor:
        return self.translator.pooled(self.encoder(clip[None].to(self.args.device, self.dtype)).last_hidden_state[0])

    def training_step(self) -> list[float]:
        def step() -> float:
            with torch.autocast(self.args.device, self.dtype, enabled=self.dtype != torch.float32):
                loss = self.trainee.loss(self.features, [self.target] * len(self.features))
            loss.backward()
            torch.nn.utils.clip_grad_norm_(self.parameters, 1.0)
            self.optimizer.step()
            self.optimizer.zero_grad()
            return loss.item()

        return time_repeats(step)

    def clip_to_text(self, beams: int) -> list[float]:
        settings = {"num_beams": beams, "min_new_tokens": self.args.tokens, "max_new_tokens": self.args.tokens}
        return time_repeats(lambda: self.translator.generate(self.encode(self.clip), **settings))


def time_repeats(work: Callable[[], object]) -> list[float]:
    """The work must end by reading a result, so that a GPU has finished."""
    ends = []
    for _ in range(REPEATS + 1):
        work()
        ends.append(time.perf_counter())
    return [after - before for before, after in pairwise(ends)]


def compare(work: str, timers: dict[str, Timer], rounds: int) -> None:
    times: dict[str, list[float]] = {name: [] for name in timers}
    for _ in range(rounds):
        for name, timer in timers.items():
            times[name] += [1000 * seconds for seconds in timer()]
    medians = {name: statistics.median(values) for name, values in times.items()}
    cells = [f"{medians[name]:.1f} ({min(values):.1f} to {max(values):.1f})" for name, values in times.items()]
    ours = medians.pop("stapes")
    print(f"| {work} | {' | '.join(cells)} | {min(medians.values()) / ours:.2f}x |", flush=True)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--stapes", default="build/stapes")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--encoder", default="facebook/wav2vec2-base-960h")
    parser.add_argument("--decoder", default="openai-community/gpt2")
    parser.add_argument("--random-weights", action="store_true")
    parser.add_argument("--seconds", type=float, default=5, help="of each clip")
    parser.add_argument("--tokens", type=int, default=20, help="to decode")
    parser.add_argument("--batch", type=int, default=16, help="clips in a training step")
    parser.add_argument("--layer", type=int, default=6, help="both sides run the encoder only that far")
    parser.add_argument("--pool", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    return parser.parse_args()


def main(args: argparse.Namespace, folder: Path) -> None:
    torch.set_num_threads(args.threads)
    hf.logging.set_verbosity_error()
    os.environ["STAPES_CACHE"] = str(folder / "cache")
    if args.random_weights:
        args.encoder, args.decoder = save_random_models(folder)
    clips = write_clips(folder, args.batch, args.seconds)
    stapes = Stapes(args, folder)
    stapes.training_step()  # converts the models, and leaves the adapter that both sides decode with

    contenders: dict[str, Stapes | PyTorch] = {"stapes": stapes}
    for name, dtype in (("PyTorch f32", torch.float32), ("PyTorch bf16", torch.bfloat16)):
        contenders[name] = PyTorch(args, dtype, stapes.adapter, clips)

    weights = "random" if args.random_weights else "real"
    print(f"Median ms (range); {args.device}, {args.threads} threads, {weights} weights, PyTorch {torch.__version__}\n")
    print(f"| Work | {' | '.join(contenders)} | Speed-up |\n|{' --- |' * (len(contenders) + 2)}")
    for beams, search in ((1, "greedy"), (5, "5 beams")):
        timers: dict[str, Timer] = {name: partial(side.clip_to_text, beams) for name, side in contenders.items()}
        compare(f"A {args.seconds:g} s clip to {args.tokens} tokens, {search}", timers, args.rounds)
    timers = {name: side.training_step for name, side in contenders.items()}
    compare(f"A training step on {args.batch} such clips", timers, args.rounds)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(parse_arguments(), Path(scratch))
