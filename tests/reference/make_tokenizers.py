"""Writes the tokenizer cases in tests/reference/text/ for SmolLM2, Llama 2, Llama 3, RoBERTa and BERT.

Run it with transformers 4.56.2, sentencepiece 0.2 and protobuf. It needs the three models in PUBLISHED from the hub.
The Llama tokenizers are tiny ones, trained here and converted by transformers' own converters.
"""

import io
import json
import random
import tempfile
from pathlib import Path

import sentencepiece
from make_text import OUT, TEXTS, saved_files, write
from tokenizers import BertWordPieceTokenizer, ByteLevelBPETokenizer, pre_tokenizers, processors
from transformers import AutoTokenizer, LlamaTokenizerFast, PreTrainedTokenizerFast
from transformers.convert_slow_tokenizer import TikTokenConverter

PUBLISHED = ["HuggingFaceTB/SmolLM2-135M-Instruct", "FacebookAI/roberta-base", "google-bert/bert-base-uncased"]
CASES = [
    *TEXTS,
    "In 1984, 12345678 people paid  7.50 \n 3 times; I'M here, isn't it? Do not",
    "<s>one</s> two <s> three</s><unk> <extra>x <mask> <|im_start|>user\nhi<|im_end|>\n<|eot_id|> dog",
    "[CLS] Éa [MASK]b [sep] [UNK] ΟΔΟΣ İz $5+x^2 ##ab " + "a" * 100 + " " + "a" * 101,
    "▁marked ▁ text\n\n  lines ?!\r\n",
]
LLAMA3_SPECIAL = ["<|begin_of_text|>", "<|end_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"]


def cases(tokenizer):
    def ids_of(text, **options):
        return tokenizer(text, add_special_tokens=False, **options).input_ids

    rng = random.Random(1)
    pool = [*range(min(len(tokenizer), 300)), *range(len(tokenizer) - 8, len(tokenizer) + 2)]
    sequences = [ids_of(text) for text in [CASES[2], CASES[3], CASES[9], *CASES[-4:]]]
    sequences += [rng.choices(pool, k=20) for _ in range(4)]
    return {
        "size": len(tokenizer),
        "ids": [ids_of(text) for text in CASES],
        "as_text": [ids_of(text, split_special_tokens=True) for text in CASES[-4:]],
        "framed": tokenizer("The dog").input_ids,
        "continuation": ids_of("a The dog")[len(ids_of("a")) :],
        "decode": [
            {"ids": ids, "text": tokenizer.decode(ids), "skipped": tokenizer.decode(ids, skip_special_tokens=True)}
            for ids in sequences
        ],
    }


class Fixture:
    """Cases name their files, and the file's text is stored once however many cases use it."""

    def __init__(self):
        self.contents = []
        self.tokenizers = []

    def add(self, name, files, model_type, **settings):
        config = json.loads(files.get("tokenizer_config.json", "{}")) | settings
        files = files | {"tokenizer_config.json": json.dumps(config)}
        with tempfile.TemporaryDirectory() as folder:
            for file, content in (files | {"config.json": json.dumps({"model_type": model_type})}).items():
                (Path(folder) / file).write_bytes(content if isinstance(content, bytes) else content.encode())
            expected = cases(AutoTokenizer.from_pretrained(folder))
        stored = {file: self.store(content) for file, content in files.items()}
        self.tokenizers.append({"name": name, "files": stored, **expected})

    def store(self, content):
        if isinstance(content, bytes):
            return "llama2.model"
        if content not in self.contents:
            self.contents.append(content)
        return self.contents.index(content)


def sentencepiece_model(**options):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*TEXTS[2:4], TEXTS[6], *TEXTS[12:14], CASES[-4]]),
        model_writer=model,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        minloglevel=2,
        **options,
    )
    return model.getvalue()


def add_llama2(fixture):
    model = sentencepiece_model(
        model_type="bpe",
        vocab_size=480,
        byte_fallback=True,
        split_digits=True,
        allow_whitespace_only_pieces=True,
        user_defined_symbols=["<extra>"],
    )
    (OUT / "llama2.model").write_bytes(model)
    (OUT / "unigram.model").write_bytes(sentencepiece_model(vocab_size=80, hard_vocab_limit=False))
    slow = {"tokenizer.model": model}

    def converted(**options):
        tokenizer = LlamaTokenizerFast(str(OUT / "llama2.model"), from_slow=True, add_prefix_space=True, **options)
        return {"tokenizer.json": json.dumps(json.loads(tokenizer.backend_tokenizer.to_str()), ensure_ascii=False)}

    legacy, metaspace = converted(legacy=True), converted(legacy=False)
    fixture.add("llama2_legacy", legacy, "llama", legacy=False)  # As published: the setting is not what the file says.
    fixture.add("llama2_metaspace", metaspace, "llama", add_bos_token=False, add_eos_token=True)
    fixture.add("llama2_converted_anew", legacy | slow, "llama", legacy=False, add_prefix_space=True)
    fixture.add("llama2_without_prefix", metaspace | slow, "llama", add_prefix_space=False)
    fixture.add("llama2_model_alone", slow, "llama")
    fixture.add("llama2_model_not_legacy", slow, "llama", legacy=False, add_prefix_space=None, pad_token="[PAD]")
    first_llama = legacy["tokenizer.json"].replace('"normalized": false', '"normalized": true')
    assert first_llama != legacy["tokenizer.json"]
    fixture.add("llama2_normalized_tokens", {"tokenizer.json": first_llama}, "llama")
    split = metaspace["tokenizer.json"].replace('"first", "split": false', '"always", "split": true')
    assert split != metaspace["tokenizer.json"]
    fixture.add("llama2_split", {"tokenizer.json": split}, "llama", tokenizer_class="PreTrainedTokenizerFast")


def byte_level(special_tokens):
    trainer = ByteLevelBPETokenizer()
    trainer.train_from_iterator(
        [*CASES[2:4], *CASES[12:]], vocab_size=400, min_frequency=1, special_tokens=special_tokens, show_progress=False
    )
    return trainer


def add_llama3(fixture):
    model = json.loads(byte_level([]).to_str())["model"]

    class Converter(TikTokenConverter):
        def extract_vocab_merges_from_model(self, _):
            # No merge makes these two, so only the look-up of whole words finds them.
            whole = {"Ġpeople": 400, "456": 401}
            assert len(model["vocab"]) == 400 and not whole.keys() & model["vocab"].keys()
            return model["vocab"] | whole, [tuple(merge) for merge in model["merges"]]

    tokenizer = Converter(additional_special_tokens=LLAMA3_SPECIAL).converted()
    start = LLAMA3_SPECIAL[0]
    frame = processors.TemplateProcessing(single=f"{start} $A", special_tokens=[(start, tokenizer.token_to_id(start))])
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(trim_offsets=False), frame])
    fast = PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token=start, eos_token="<|eot_id|>", clean_up_tokenization_spaces=True
    )
    fixture.add("llama3", saved_files(fast), "llama")


def add_smollm2(fixture):
    trainer = byte_level(["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    steps = [pre_tokenizers.Digits(individual_digits=True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    trainer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    fixture.add("smollm2", {"tokenizer.json": trainer.to_str()}, "llama", tokenizer_class="GPT2Tokenizer")


def add_both_formats(fixture, name, trainer, **settings):
    with tempfile.TemporaryDirectory() as folder:
        slow = {Path(path).name: Path(path).read_text(encoding="utf-8") for path in trainer.save_model(folder)}
        (Path(folder) / "config.json").write_text(json.dumps({"model_type": name}))
        fast = {"tokenizer.json": saved_files(AutoTokenizer.from_pretrained(folder))["tokenizer.json"]}
    fixture.add(name, fast, name)
    fixture.add(f"{name}_slow_files", slow, name)
    fixture.add(f"{name}_with_settings", fast, name, **settings)


def main():
    fixture = Fixture()
    add_smollm2(fixture)
    add_llama2(fixture)
    add_llama3(fixture)
    add_both_formats(fixture, "roberta", byte_level(["<s>", "<pad>", "</s>", "<unk>", "<mask>"]), add_prefix_space=True)
    wordpiece = BertWordPieceTokenizer()
    wordpiece.train_from_iterator([*CASES[:10], *CASES[12:]], vocab_size=400, min_frequency=1, show_progress=False)
    add_both_formats(fixture, "bert", wordpiece, do_lower_case=False, tokenize_chinese_chars=False)
    published = {name: cases(AutoTokenizer.from_pretrained(name)) for name in PUBLISHED}
    write(
        "tokenizers.json",
        {"texts": CASES, "contents": fixture.contents, "tokenizers": fixture.tokenizers, "published": published},
    )


if __name__ == "__main__":
    main()
