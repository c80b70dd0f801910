"""Writes tests/reference/text/: what transformers, jiwer and sacrebleu make of awkward text.

Run it with transformers 4.56.2, jiwer 4.0 and sacrebleu 2.6. It needs openai-community/gpt2 from the hub.
"""

import json
import random
import tempfile
import unicodedata
from pathlib import Path

import jiwer
from sacrebleu.metrics import BLEU
from tokenizers import AddedToken, ByteLevelBPETokenizer
from transformers import GPT2TokenizerFast, Wav2Vec2CTCTokenizer

OUT = Path(__file__).parent / "text"

TEXTS = [
    "",
    " ",
    "The quick brown fox doesn't jump; they'll say it's 3.14159, I'VE heard.",
    "  two  spaces,\ttabs\t\t and lines \n\n\r\n end   ",
    "no\u00a0break \u00a0 thin\u2009ideographic\u3000\u3000line\u2028next\u0085 vowel \u180e\u180e zero\u200bwidth",
    "controls \x00\x01 \x1c\x1d \x1f\x0b\x0c \x7f soft\u00adhyphen \ufeff \ufffd",
    "nítorí ìnáwó ìgbéyàwó, ilé ayẹyẹ pọ̀ju ilé ìkàwé lọ",
    unicodedata.normalize("NFD", "Mvundzú ádzá twεrε s' Ongóndza, déjà vu"),
    "Съешь же ещё этих мягких булок. Ξεσκεπάζω την ψυχοφθόρα",
    "今天天气很好。東京タワーは333メートル 안녕하세요",
    "مرحبا بالعالم ١٢٣ שָׁלוֹם नमस्ते दुनिया १२३ สวัสดีครับ ሰላም",
    "👩‍👩‍👧‍👦 🇳🇬 👍🏿 ❤️ 𝒻𝒶𝓃𝒸𝓎 ½ Ⅷ x²",
    "def f(x):\n    return x**2  # ''s 'll'd\n",
    "a" * 67 + " " + "ab" * 40 + "=" * 33,
    "one<|endoftext|>two <|endoftext|> <|endoftext|><|endoftext| <|endoftext|>",
    "fill \u00a0<mask>  here<cut> \t there <|pad|> new word new words newest x<mask>y",
]

WORDS = (
    "a the Dog dog runs. runs, má ma ma\u0301 ΟΔΟΣ οδος İz 3.5 1,000 7. .5 2-3 well-known it's (so) ... a.,b ? "
    "&amp; &quot;x&quot; &amp;lt; <skipped> end-\n x/y 東京 «non» a\tb a\u00a0b \t"
)


def write(name, value):
    (OUT / name).write_text(json.dumps(value, ensure_ascii=False, separators=(",", ":")) + "\n", encoding="utf-8")


def saved_files(tokenizer):
    with tempfile.TemporaryDirectory() as folder:
        tokenizer.save_pretrained(folder)
        files = {path.name: path.read_text(encoding="utf-8") for path in sorted(Path(folder).iterdir())}
    return {
        name: json.dumps(json.loads(text), ensure_ascii=False) if name.endswith(".json") else text
        for name, text in files.items()
    }


def tokenizer_cases(tokenizer, rng):
    def ids_of(text, **options):
        return tokenizer(text, add_special_tokens=False, **options).input_ids

    # Random ids cut characters in two, and some are past the vocabulary.
    pool = [*range(256), *range(len(tokenizer) - 8, len(tokenizer) + 2)]
    sequences = [ids_of(text) for text in TEXTS] + [rng.choices(pool, k=40) for _ in range(10)]
    return {
        "size": len(tokenizer),
        "encode": [
            {"text": text, "ids": ids_of(text), "as_text": ids_of(text, split_special_tokens=True)} for text in TEXTS
        ],
        "decode": [
            {"ids": ids, "text": tokenizer.decode(ids), "skipped": tokenizer.decode(ids, skip_special_tokens=True)}
            for ids in sequences
        ],
    }


def small_bpe(rng, **options):
    trainer = ByteLevelBPETokenizer()
    trainer.train_from_iterator(
        TEXTS, vocab_size=450, min_frequency=1, special_tokens=["<|endoftext|>"], show_progress=False
    )
    with tempfile.TemporaryDirectory() as folder:
        tokenizer = GPT2TokenizerFast(*trainer.save_model(folder), **options)
    tokenizer.add_special_tokens({"pad_token": "<|pad|>", "mask_token": AddedToken("<mask>", lstrip=True)})
    tokenizer.add_tokens(
        ["new word", "new words", AddedToken("<cut>", rstrip=True), AddedToken("est", normalized=False)]
    )
    return {"files": saved_files(tokenizer), **tokenizer_cases(tokenizer, rng)}


def without_config(rng, files):
    """Older checkpoints list their added tokens in added_tokens.json and special_tokens_map.json alone."""
    files = {name: text for name, text in files.items() if not name.startswith("tokenizer")}
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            (Path(folder) / name).write_text(text, encoding="utf-8")
        return {"files": files, **tokenizer_cases(GPT2TokenizerFast.from_pretrained(folder), rng)}


def ctc(rng, tokens, **options):
    with tempfile.TemporaryDirectory() as folder:
        vocabulary = Path(folder) / "vocab.json"
        vocabulary.write_text(json.dumps({token: index for index, token in enumerate(tokens)}))
        tokenizer = Wav2Vec2CTCTokenizer(vocabulary, **options)
    pool = [*range(len(tokenizer) + 2), *[tokenizer.pad_token_id, tokenizer.word_delimiter_token_id] * 3]
    sequences = [[i for i in rng.choices(pool, k=size) for _ in range(rng.randint(1, 3))] for size in range(0, 40, 3)]
    return {
        "files": saved_files(tokenizer),
        "blank": tokenizer.pad_token_id,
        "decode": [{"ids": ids, "text": tokenizer.decode(ids)} for ids in sequences],
    }


def normalize(text, normalization):
    if normalization == "basic":
        text = " ".join(text.translate(str.maketrans("", "", ".,?!")).lower().split())
    return unicodedata.normalize("NFC", text)


def scores(hypotheses, references, normalization):
    hypotheses = [normalize(text, normalization) for text in hypotheses]
    references = [[normalize(text, normalization) for text in texts] for texts in references]
    most = max(map(len, references))
    streams = [[texts[i] if i < len(texts) else None for texts in references] for i in range(most)]
    result = {
        name: BLEU(effective_order=True, max_ngram_order=order).corpus_score(hypotheses, streams).score
        for name, order in (("bleu", 4), ("bleu1", 1))
    }
    if most == 1:
        result |= {"wer": 100 * jiwer.wer(streams[0], hypotheses), "cer": 100 * jiwer.cer(streams[0], hypotheses)}
    return result


def metric_cases(rng):
    words = WORDS.split(" ")

    def garble(sentence):
        return " ".join(word if rng.random() < 0.75 else rng.choice([*words, ""]) for word in sentence)

    corpora = [
        (["a b"], [["a b"]]),  # Effective order.
        (["a b c d e"], [["a x c y e"]]),  # Smoothing.
        (["a b c"], [["a b", "a b c d"]]),  # A tie in length.
        (["x y"], [["a b"]]),
        (["", "a"], [["a b"], ["a"]]),
        (["a b"], [[""]]),
    ]
    for most_references, longest in [(1, 3), (1, 12), (1, 12), (1, 150), (2, 8), (5, 12), (3, 20)]:
        sentences = [rng.choices(words, k=rng.randint(1, longest)) for _ in range(5)]
        references = [[garble(s) for _ in range(rng.randint(1, most_references))] for s in sentences]
        corpora.append(([garble(s[: rng.randint(len(s) // 2, len(s))]) for s in sentences], references))
    return [
        {"hypotheses": h, "references": r, "scores": {kind: scores(h, r, kind) for kind in ("none", "basic")}}
        for h, r in corpora
    ]


def main():
    OUT.mkdir(exist_ok=True)
    rng = random.Random(1)
    plain = small_bpe(rng)
    write("bpe.json", [plain, small_bpe(rng, add_prefix_space=True, clean_up_tokenization_spaces=True)])
    write("bpe_without_config.json", without_config(rng, plain["files"]))
    write("gpt2.json", tokenizer_cases(GPT2TokenizerFast.from_pretrained("openai-community/gpt2"), rng))
    english = ["<pad>", "<s>", "</s>", "<unk>", "|", *"ETA'"]
    tuned = [*"ÉΣs'._", "CH", "[UNK]", "[PAD]"]
    settings = {"unk_token": "[UNK]", "pad_token": "[PAD]", "word_delimiter_token": "_", "do_lower_case": True}
    write("ctc.json", [ctc(rng, english), ctc(rng, tuned, clean_up_tokenization_spaces=True, **settings)])
    write("metrics.json", metric_cases(rng))


if __name__ == "__main__":
    main()
