"""Trains an x-vector head on a frozen wav2vec2, for when no published x-vector model is at hand.

    python bench/style/train_xvector.py train.jsonl OUT

It tells the manifest's speakers apart from crops of two seconds. OUT becomes a Hugging Face folder.
"""

import argparse
import json
import random
from pathlib import Path

import soundfile
import torch
import transformers as hf

BASE = "facebook/wav2vec2-base-960h"
LAYERS = 4  # the lower layers keep the most of a voice
CROP_SAMPLES = 32000
CROPS, BATCH, EPOCHS = 640, 16, 5


def x_vectors(model: hf.Wav2Vec2ForXVector, states: torch.Tensor) -> torch.Tensor:
    """The model's head, as plain products, which a CPU trains much faster than dilated convolutions."""
    with torch.autocast("cpu"):
        x = model.projector(states)
        for layer in model.tdnn:
            windows = x.unfold(1, (layer.kernel_size - 1) * layer.dilation + 1, 1)[..., :: layer.dilation]
            x = layer.kernel(windows.transpose(2, 3).flatten(2)).relu()
    return model.feature_extractor(torch.cat([x.float().mean(1), (x.float().var(1) + 1e-8).sqrt()], -1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    torch.manual_seed(0)
    rows = [json.loads(line) for line in args.manifest.read_text().splitlines()]
    random.Random(0).shuffle(rows)
    speakers = sorted({row["speaker"] for row in rows})
    extractor = hf.AutoFeatureExtractor.from_pretrained(BASE)
    model = hf.Wav2Vec2ForXVector.from_pretrained(BASE, num_hidden_layers=LAYERS, num_labels=len(speakers)).eval()
    model.freeze_base_model()

    states: list[torch.Tensor] = []
    labels: list[int] = []
    for row in rows:
        samples, rate = soundfile.read(args.manifest.parent / row["audio"], frames=CROP_SAMPLES)
        if len(samples) == CROP_SAMPLES and len(labels) < CROPS:
            with torch.no_grad(), torch.autocast("cpu"):
                states.append(
                    model.wav2vec2(extractor(samples, sampling_rate=rate, return_tensors="pt").input_values)[0]
                )
            labels.append(speakers.index(row["speaker"]))

    speaker_head = torch.nn.Linear(model.config.xvector_output_dim, len(speakers))
    layers = torch.nn.ModuleList([model.projector, model.tdnn, model.feature_extractor, speaker_head])
    for layer in model.tdnn:
        torch.nn.init.kaiming_normal_(layer.kernel.weight)
    optimizer = torch.optim.AdamW(layers.parameters(), lr=3e-4)
    for epoch in range(EPOCHS):
        right = 0
        for batch in torch.randperm(len(labels)).split(BATCH):
            scores = speaker_head(x_vectors(model, torch.cat([states[index] for index in batch])))
            wanted = torch.tensor(labels)[batch]
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(scores, wanted).backward()
            optimizer.step()
            right += int((scores.argmax(1) == wanted).sum())
        print(f"epoch {epoch + 1}: {100 * right / len(labels):.0f}% of the training crops go to the right speaker")
    model.save_pretrained(args.out)
    extractor.save_pretrained(args.out)


if __name__ == "__main__":
    main()
