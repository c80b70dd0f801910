"""Scores a CTC model on a manifest with transformers in f32 and with stapes in each type.

    python bench/peers/ctc_accuracy.py facebook/wav2vec2-base-960h test.jsonl

The clips must be at the model's sample rate, so that both sides hear the same samples.
"""

import argparse
import json
import subprocess
from pathlib import Path

import jiwer
import soundfile
import torch
import transformers as hf


@torch.no_grad()
def transformers_texts(source: str, clips: list[Path]) -> list[str]:
    processor = hf.AutoProcessor.from_pretrained(source)
    model = hf.AutoModelForCTC.from_pretrained(source)
    texts = []
    for clip in clips:
        samples, rate = soundfile.read(clip, dtype="float32")
        logits = model(**processor(samples, sampling_rate=rate, return_tensors="pt")).logits
        texts.append(processor.decode(logits[0].argmax(-1)))
    return texts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--stapes", default="build/stapes")
    args = parser.parse_args()
    hf.logging.set_verbosity_error()

    rows = [json.loads(line) for line in args.manifest.read_text().splitlines()]
    references = [row["text"] for row in rows]
    expected = transformers_texts(args.model, [args.manifest.parent / row["audio"] for row in rows])
    print(f"| Runtime | WER, % | Texts equal to transformers', of {len(rows)} |\n| --- | --- | --- |")
    print(f"| transformers f32 | {100 * jiwer.wer(references, expected):.3f} | |")
    for model_type in ("f32", "f16", "bf16", "int8"):
        command = [args.stapes, "run", args.model, args.manifest, "--type", model_type]
        texts = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
        equal = sum(ours == theirs for ours, theirs in zip(texts, expected, strict=True))
        print(f"| stapes {model_type} | {100 * jiwer.wer(references, texts):.3f} | {equal} |", flush=True)


if __name__ == "__main__":
    main()
