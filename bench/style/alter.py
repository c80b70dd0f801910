"""Writes copies of a corpus with altered pitch, speed or gain, for `stapes annotate` to measure afresh. It needs sox
and praat-parselmouth.

    python bench/style/alter.py CORPUS OUT

CORPUS holds train.jsonl, dev.jsonl and test.jsonl. OUT gets test-pitch, test-speed and test-gain, each with one change,
and train-altered and dev-altered, with random mixes of all three and of changes to the recording's channel.
The training copies keep only the short clips, and train-short has those unchanged. train-snippets has a word or a few
from each clip, many at another pitch of the same voice, and non-speech has no voice at all.
"""

import argparse
import json
import random
import subprocess
from collections.abc import Callable
from pathlib import Path

import numpy as np
import parselmouth
import soundfile

LONGEST_TRAINING_S = 8  # style shows in a few seconds, and the encoder's time goes with the length

Change = Callable[[random.Random, np.ndarray], list[object]]


def pitch(rng: random.Random, _: np.ndarray) -> list[object]:
    return ["pitch", rng.choice((-1, 1)) * rng.randint(100, 400)]  # cents


def speed(rng: random.Random, _: np.ndarray) -> list[object]:
    return ["tempo", "-s", rng.uniform(1.1, 1.5) ** rng.choice((-1, 1))]


def gain(rng: random.Random, samples: np.ndarray) -> list[object]:
    headroom_db = -20 * np.log10(np.abs(samples).max())
    return ["gain", rng.choice((rng.uniform(-24, -3), rng.uniform(0, max(headroom_db, 0))))]


def mixed(rng: random.Random, samples: np.ndarray) -> list[object]:
    effects = [word for change in (pitch, speed, gain) if rng.random() < 0.6 for word in change(rng, samples)]
    channels: list[list[object]] = [
        ["sinc", f"{rng.randint(100, 300)}-3700"],
        ["reverb", rng.randint(20, 70)],
        ["bass", rng.randint(-12, 4), "treble", rng.randint(-12, 6)],
        ["pad", rng.uniform(0, 1), rng.uniform(0, 1)],
    ]
    return effects + [word for channel in channels if rng.random() < 0.2 for word in channel]


def snippet(rng: random.Random, samples: np.ndarray, rate: int) -> np.ndarray:
    """Unlike sox's pitch, this keeps the formants, as someone does who raises their own voice."""
    length = min(int(rate * 0.35 * 8 ** rng.random()), len(samples))
    starts = [rng.randint(0, len(samples) - length) for _ in range(2)]
    part = max((samples[start : start + length] for start in starts), key=np.std)
    if rng.random() < 0.4:
        return part
    voice = parselmouth.praat.call(parselmouth.Sound(part, rate), "To Manipulation", 0.01, 60, 500)
    tier = parselmouth.praat.call(voice, "Extract pitch tier")
    parselmouth.praat.call(tier, "Multiply frequencies", 0, 1000, 2 ** (rng.uniform(-4, 12) / 12))
    parselmouth.praat.call([tier, voice], "Replace pitch tier")
    return parselmouth.praat.call(voice, "Get resynthesis (overlap-add)").values[0].astype(np.float32)


def recorded(rng: random.Random, samples: np.ndarray) -> list[object]:
    tone: list[object] = ["bass", rng.randint(-12, 6), "treble", rng.randint(-15, 6)]
    return ["gain", -6, *tone, *gain(rng, samples)] + (["rate", 8000] if rng.random() < 0.4 else [])


def write_copy(manifest: Path, out: Path, name: str, change: Change) -> None:
    (out / name).mkdir(parents=True, exist_ok=True)
    lines = []
    for row in map(json.loads, manifest.read_text().splitlines()):
        source = manifest.parent / row["audio"]
        if manifest.stem == "train" and change is not recorded and soundfile.info(source).duration > LONGEST_TRAINING_S:
            continue
        samples, rate = soundfile.read(source, dtype="float32")
        rng = random.Random(f"{name} {row['id']}")
        if change is recorded:
            samples = snippet(rng, samples, rate)
            del row["text"]
        if change in (mixed, recorded) and rng.random() < 0.2:
            noise = np.random.default_rng(rng.getrandbits(32)).standard_normal(len(samples), dtype=np.float32)
            samples += noise * samples.std() * np.float32(10 ** (-rng.uniform(15, 35) / 20))
        audio = f"{name}/{row['id']}.flac"
        command = ["sox", "-R", "-V1", "-t", "f32", "-r", rate, "-c", 1, "-", "-b", 16, out / audio]
        subprocess.run([str(word) for word in command + change(rng, samples)], input=samples.tobytes(), check=True)
        lines.append(json.dumps(row | {"id": f"{row['id']}-{name}", "audio": audio}) + "\n")
    (out / f"{name}.jsonl").write_text("".join(lines))


def write_non_speech(out: Path, count: int) -> None:
    """Silence, noise and hum, so that an adapter has something true to say of them."""
    (out / "non-speech").mkdir(parents=True, exist_ok=True)
    rng = random.Random(0)
    lines = []
    for index in range(count):
        sound = rng.choice(("whitenoise", "pinknoise", "brownnoise", f"sine {rng.randint(50, 2000)}", "sawtooth 60"))
        level = "vol 0" if index % 10 == 0 else f"gain {rng.uniform(-85, -10)}"
        audio = f"non-speech/{index}.flac"
        effects = f"synth {rng.uniform(0.2, 6)} {sound} {level}".split()
        subprocess.run(["sox", "-R", "-D", "-r", "16000", "-n", "-b", "16", out / audio, *effects], check=True)
        lines.append(json.dumps({"id": f"non-speech-{index}", "audio": audio, "text": "No one is speaking."}) + "\n")
    (out / "non-speech.jsonl").write_text("".join(lines))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    for change in (pitch, speed, gain):
        write_copy(args.corpus / "test.jsonl", args.out, f"test-{change.__name__}", change)
    write_copy(args.corpus / "dev.jsonl", args.out, "dev-altered", mixed)
    write_copy(args.corpus / "train.jsonl", args.out, "train-short", lambda _rng, _samples: [])
    for copy in range(2):
        write_copy(args.corpus / "train.jsonl", args.out, f"train-altered-{copy}", mixed)
    write_copy(args.corpus / "train.jsonl", args.out, "train-snippets", recorded)
    write_non_speech(args.out, 120)


if __name__ == "__main__":
    main()
