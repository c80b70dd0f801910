"""Repeats the style experiments of docs/results.md, and prints their tables.

    python bench/style/results.py DATA WORK prepare built-in published emotion table

DATA holds english-asr, promptspeech, ravdess and digits. Whatever WORK already has is not made again.
"""

import argparse
import csv
import json
import random
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
WAV2VEC2 = "facebook/wav2vec2-base-960h"
GPT2 = "openai-community/gpt2"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
FACTORS = ("gender", "pitch", "speed", "volume")
TESTS = ("test", "test-pitch", "test-speed", "test-gain")
FOLDS = 3
SHORT_STEPS = 300

Row = dict[str, Any]


def print_row(*cells: object) -> None:
    print("|", " | ".join(str(cell) for cell in cells), "|", flush=True)


def read(manifest: Path) -> list[Row]:
    return [json.loads(line) for line in manifest.read_text().splitlines()]


def texts_of(row: Row) -> list[str]:
    return [row["text"]] if isinstance(row["text"], str) else row["text"]


def commonest(texts: Iterable[str]) -> str:
    return Counter(texts).most_common(1)[0][0]


def combination(factors: dict[str, str]) -> tuple[str, ...]:
    """PromptSpeech's captions leave normal factors unsaid."""
    return tuple(factors.get(name, "normal") for name in FACTORS)


class Experiments:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.data: Path = args.data.resolve()
        self.work: Path = args.work.resolve()

    def stapes(self, *arguments: object, check: bool = True) -> str:
        threads = ("--threads", self.args.threads) if self.args.threads else ()
        command = [str(word) for word in (self.args.stapes, *arguments, *threads)]
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=check).stdout

    def path(self, name: str) -> Path:
        return self.work / "manifests" / f"{name}.jsonl"

    def rows(self, *names: str) -> list[Row]:
        return [row for name in names for row in read(self.path(name))]

    def write(self, name: str, rows: Iterable[Row]) -> str:
        self.path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return name

    def annotate(self, source: Path, name: str, edges_of: str) -> None:
        edges = () if name == edges_of else ("--edges", f"{self.path(edges_of)}.edges.json")
        if not self.path(name).exists():
            self.stapes(
                "annotate", source, "-o", self.path(name), "--captions", 3, *edges, check=False
            )  # a few snippets have no voice

    def train(
        self, name: str, train: str, dev: str, *options: object, encoder: object = WAV2VEC2, decoder: str = GPT2
    ) -> Path:
        adapter = self.work / "adapters" / f"{name}.safetensors"
        if not adapter.exists():
            self.stapes(
                *("train", "--recipe", "style", "--encoder", encoder, "--decoder", decoder, "-o", adapter, "--resume"),
                *("--train", self.path(train), "--dev", self.path(dev), "--batch-frames", 16000, *options),
            )
        return adapter

    def caption(self, adapter: Path, test: str) -> list[Row]:
        output = self.path(f"{adapter.stem}-on-{test}")
        self.stapes("run", adapter, self.path(test), "-o", output, "--resume")
        return read(output)

    def score(self, hypotheses: Iterable[Row], test: str, metrics: str) -> Row:
        name = self.write(f"scored-on-{test}", ({"id": row["id"], "text": row["text"]} for row in hypotheses))
        return json.loads(self.stapes("score", self.path(name), self.path(test), "--metrics", metrics))

    def print_factors(self, title: str, hypotheses: list[Row], train: str, test: str) -> None:
        """Beside the most frequent caption of those that name any factor."""
        caption = commonest(
            text for row in self.rows(train) if row.get("factors") and row["text"] for text in texts_of(row)
        )
        for label, texts in ((title, hypotheses), ("most frequent", [row | {"text": caption} for row in hypotheses])):
            scores = self.score(texts, test, "factors")["factors"]
            print_row(label, len(texts), *(f"{name} {value:.1f}" for name, value in scores.items()))

    def prepare(self) -> None:
        corpus, altered = self.data / "english-asr", self.work / "altered"
        if not (altered / "non-speech.jsonl").exists():
            subprocess.run([sys.executable, HERE / "alter.py", corpus, altered], check=True)
        for split in ("train", "dev", "test"):
            self.annotate(corpus / f"{split}.jsonl", split, edges_of="train")
        for name in ("train-short", "train-altered-0", "train-altered-1", "train-snippets", "dev-altered", *TESTS[1:]):
            self.annotate(altered / f"{name}.jsonl", name, edges_of="train")
        non_speech = [row | {"audio": str(altered / row["audio"])} for row in read(altered / "non-speech.jsonl")]
        self.write("train-mixed", self.rows("train-short", "train-altered-0"))
        self.write("train-all", self.rows("train-mixed", "train-altered-1", "train-snippets") + non_speech)
        self.write("dev-mixed", self.rows("dev")[2::3] + self.rows("dev-altered")[::3])

    def built_in(self) -> None:
        first = self.train("style-f16", "train-all", "dev-mixed", "--steps", 1500, "--eval-every", 100)
        # An adapter runs by default on the type that it was last trained on, and int8 is the faster.
        options = ("--init", first, "--type", "int8", "--steps", 100, "--learning-rate", 1e-4, "--eval-every", 50)
        adapter = self.train("style", "train-all", "dev-mixed", *options)
        for test in TESTS:
            self.print_factors(test, self.caption(adapter, test), "train-all", test)
        for corpus in ("digits", "ravdess"):
            folder = self.data / corpus
            rows = [
                {"id": row["id"], "audio": str(folder / row["audio"]), "gender": row["factors"]["gender"]}
                for row in read(folder / "test.jsonl")
            ]
            self.print_factors(corpus, self.caption(adapter, self.write(corpus, rows)), "train-all", corpus)

    def published(self) -> None:
        """Each of PromptSpeech's clips is captioned by an adapter that never heard its speaker."""
        folder = self.data / "promptspeech"
        rows = [row | {"audio": str(folder / row["audio"])} for row in read(folder / "all.jsonl")]
        speakers = sorted({row["speaker"] for row in rows})
        hypotheses = []
        for fold in range(FOLDS):
            held = speakers[fold::FOLDS]
            train, dev = (
                self.write(f"fold-{fold}-{name}", (row for row in self.rows(name) if row["speaker"] not in held))
                for name in ("train-mixed", "dev-mixed")
            )
            adapter = self.train(f"fold-{fold}", train, dev, "--steps", SHORT_STEPS)
            hypotheses += self.caption(adapter, self.write(f"fold-{fold}", (r for r in rows if r["speaker"] in held)))
        self.print_factors("published labels", hypotheses, "train-mixed", self.write("published", rows))

    def emotion(self) -> None:
        for split in ("train", "dev", "test"):
            self.annotate(self.data / "ravdess" / f"{split}.jsonl", f"ravdess-{split}", edges_of="ravdess-train")
        adapter = self.train("emotion", "ravdess-train", "ravdess-dev", "--steps", 500)
        self.print_factors("ravdess", self.caption(adapter, "ravdess-test"), "ravdess-train", "ravdess-test")

    def give_promptspeech_captions(self) -> None:
        """Each clip gets a caption that PromptSpeech has for a clip of the same four classes."""
        captions: dict[tuple[str, ...], list[str]] = defaultdict(list)
        with (self.data / "promptspeech" / "Real_training.csv").open() as file:
            for line in csv.DictReader(file):
                gender = {"F": "female", "M": "male"}[line["gender"]]
                captions[gender, line["pitch"], line["speaking_speed"], line["energy"]].append(line["style_prompt"])
        rng = random.Random(0)
        for name in ("train-mixed", "dev-mixed", "test"):
            rows = [
                row | {"text": rng.choice(captions[combination(row["factors"])]).strip()} for row in self.rows(name)
            ]
            self.write(f"table-{name}", rows)

    def table_cell(self, encoder: str, decoder: str, train: str) -> list[str]:
        encoders = {"mel": "mel", "xvector": self.work / "xvector", "wav2vec2": WAV2VEC2}
        adapter = self.train(
            *(f"{encoder}-{decoder}-{train}", train, "table-dev-mixed"),
            *("--steps", SHORT_STEPS, "--eval-every", 100, "--prosody", "none"),
            encoder=encoders[encoder],
            decoder={"gpt2": GPT2, "smollm2": SMOLLM2}[decoder],
        )
        scores = self.score(self.caption(adapter, "table-test"), "table-test", "meteor,bertscore,distinct1")
        return [f"{value:.3f}" for value in scores.values()]

    def table(self) -> None:
        self.give_promptspeech_captions()
        plain, rephrased = "table-train-mixed", "table-rephrased"
        if not (self.work / "xvector").exists():
            train = self.data / "english-asr" / "train.jsonl"
            subprocess.run([sys.executable, HERE / "train_xvector.py", train, self.work / "xvector"], check=True)
        if not self.path(rephrased).exists():
            self.stapes("rephrase", self.args.rephraser, self.path(plain), "-o", self.path(rephrased), "--resume")
        encoders = ("mel", "xvector", "wav2vec2")
        for decoder in ("gpt2", "smollm2"):
            for encoder in encoders:
                cells = (self.table_cell(encoder, decoder, train) for train in (plain, rephrased))
                print_row(encoder, decoder, *(value for cell in cells for value in cell))

        by_combination = defaultdict(list)
        for row in self.rows(plain):
            by_combination[combination(row["factors"])].append(row["text"])
        overall = commonest(row["text"] for row in self.rows(plain))
        heard = self.caption(self.work / "adapters" / "style.safetensors", "test")
        for title, texts in (
            ("most frequent", [overall] * len(heard)),
            ("look-up", [commonest(by_combination[combination(row["factors"])] or [overall]) for row in heard]),
        ):
            hypotheses = [row | {"text": text} for row, text in zip(heard, texts, strict=True)]
            print_row(title, *self.score(hypotheses, "table-test", "meteor,bertscore,distinct1").values())

        fit = self.path(self.write("table-probe", self.rows(plain)[::5]))
        for encoder in encoders:
            adapter = self.work / "adapters" / f"{encoder}-gpt2-{plain}.safetensors"
            plot = self.work / f"{encoder}-meteor.svg"
            print(
                encoder,
                self.stapes("probe", adapter, "--train", fit, "--test", self.path("table-test"), "--plot", plot),
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("stages", nargs="+", choices=("prepare", "built-in", "published", "emotion", "table"))
    parser.add_argument("--stapes", default="build/stapes")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--rephraser", default=SMOLLM2)
    args = parser.parse_args()
    experiments = Experiments(args)
    for stage in args.stages:
        print(f"\n{stage}", flush=True)
        getattr(experiments, stage.replace("-", "_"))()


if __name__ == "__main__":
    main()
