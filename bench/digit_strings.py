"""Joins single spoken digits into strings of 3 to 6, to measure whether an adapter learns the order of words.

    python bench/digit_strings.py DIGITS OUT

DIGITS holds train.jsonl, dev.jsonl and test.jsonl. A string uses clips of one split only, from any speakers, and no
digit sequence appears twice, so the dev and test strings are new both as sound and as text.
"""

import argparse
import json
import random
from pathlib import Path

import numpy as np
import soundfile

COUNTS = {"test": 300, "dev": 200, "train": 3000}
GAP_S = 0.05


def write_split(source: Path, out: Path, split: str, seen: set[str], rng: random.Random) -> None:
    rows = [json.loads(line) for line in (source / f"{split}.jsonl").read_text().splitlines()]
    lines: list[str] = []
    while len(lines) < COUNTS[split]:
        picks = rng.choices(rows, k=rng.randint(3, 6))
        text = " ".join(row["text"] for row in picks)
        if text in seen:
            continue
        seen.add(text)
        parts = []
        for row in picks:
            samples, rate = soundfile.read(source / row["audio"], dtype="int16")
            parts += [samples, np.zeros(int(GAP_S * rate), np.int16)]
        name = f"{split}-{len(lines):04}"
        soundfile.write(out / "audio" / f"{name}.wav", np.concatenate(parts[:-1]), rate)
        lines.append(json.dumps({"id": name, "audio": f"audio/{name}.wav", "text": text}) + "\n")
    (out / f"{split}.jsonl").write_text("".join(lines))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("digits", type=Path)
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    (args.out / "audio").mkdir(parents=True, exist_ok=True)
    seen: set[str] = set()
    rng = random.Random(0)
    for split in COUNTS:
        write_split(args.digits, args.out, split, seen, rng)


if __name__ == "__main__":
    main()
