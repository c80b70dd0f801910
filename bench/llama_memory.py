"""Measures the peak memory of training the paper's style adapter through an int8 decoder of Llama 2 7B's shape.

    python bench/llama_memory.py --stapes build/stapes

The weights are random. It needs 21 GB of disk. The peak is the process's resident memory, with its mapped models.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import transformers as hf
from safetensors.torch import save_file

sys.path.insert(0, str(Path(__file__).parent / "peers"))
import harness


def save_llama(folder: Path) -> None:
    """Every block is a copy of the first, so that the whole is never in memory."""
    config = hf.LlamaConfig(max_position_embeddings=4096)
    one_block = hf.AutoModelForCausalLM.from_config(hf.LlamaConfig(num_hidden_layers=1), dtype=torch.bfloat16)
    config.save_pretrained(folder)
    hf.AutoTokenizer.from_pretrained(harness.REFERENCE / "models" / "gpt2").save_pretrained(folder)
    shard_of: dict[str, str] = {}
    for layer in range(config.num_hidden_layers):
        weights = one_block.state_dict().items()
        shard = {name.replace(".0.", f".{layer}."): value for name, value in weights if ".0." in name or layer == 0}
        save_file(shard, folder / f"{layer}.safetensors")
        shard_of |= dict.fromkeys(shard, f"{layer}.safetensors")
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shard_of}))


def peak_gib(*command: object) -> float:
    process = subprocess.Popen([str(word) for word in command])
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{command[1]} failed")
    return usage.ru_maxrss / 2**20


def main(stapes: str, folder: Path) -> None:
    os.environ["STAPES_CACHE"] = str(folder / "cache")
    save_llama(folder / "llama")
    decoder = folder / "llama.safetensors"
    subprocess.run([stapes, "convert", folder / "llama", "--type", "int8", "-o", decoder], check=True)
    encoder = harness.save_random(hf.WavLMModel(hf.WavLMConfig()), folder / "wavlm")
    for name, count in (("train", 16), ("dev", 1)):
        harness.write_clips(folder / f"{name}.jsonl", [6] * count, text="seven " * 8)
    peak = peak_gib(
        *(stapes, "train", "--config", harness.ROOT / "recipes" / "stylecap" / "wavlm-llama2.toml", "--device", "cpu"),
        *("--encoder", encoder, "--decoder", decoder, "--train", folder / "train.jsonl", "--dev", folder / "dev.jsonl"),
        *("--steps", 1, "--max-tokens", 1, "-o", folder / "adapter.safetensors"),
    )
    print(f"peak memory {peak:.2f} GiB, of which the decoder is {decoder.stat().st_size / 2**30:.2f} GiB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--stapes", default="build/stapes")
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args().stapes, Path(scratch))
