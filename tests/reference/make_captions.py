"""Writes tests/reference/text/{meteor,bertscore,chat}.json with NLTK 3.10, bert-score 0.3.13 and transformers 4.56.2.

It needs Debian's wordnet-base, the tiny models of make_models.py, the tokenizers of make_tokenizers.py, and the models
in PUBLISHED from the hub.
"""

import json
import random
import re
import shutil
import tempfile
from pathlib import Path

import bert_score
import nltk
from make_text import OUT, TEXTS, normalize, write
from nltk.corpus.reader import WordNetCorpusReader
from nltk.stem import PorterStemmer
from nltk.translate.meteor_score import meteor_score
from transformers import AutoTokenizer

PUBLISHED = {"FacebookAI/roberta-base": 10, "google-bert/bert-base-uncased": 9}
WORDS = (
    "The the a man men woman women guy speaks speaking spoke talks talked utter says fast quick quickly slow slowly "
    "dull loud loudly soft softly quiet low deep high large big bigger car auto God god ran run running geese goose "
    "dying die skies sky wolves wolf is be was it's low-pitched , . ! café cafés 3.5 _"
)
STEMMED = (
    "caresses ponies ties cats caress feed agreed plastered bled motoring sing conflated troubled sized hopping tanned "
    "falling hissing fizzed failing filing happy sky enjoy spy by dying died spied news innings proceed owed relational "
    "conditional rational valency hesitancy digitizer conformably radically additionally differently vilely analogously "
    "vietnamization predication operator feudalism decisiveness hopefulness callousness formality sensitivity "
    "sensibility hopefully geology analogy triplicate formative formalize electricity electrical hopeful goodness "
    "revival allowance inference airliner gyroscopic adjustable defensible irritant replacement adjustment dependent "
    "adoption opinion homologou communism activate angularity homologous effective bowdlerize probate rate cease "
    "controlled roll syzygy yyyyed as is cafés ééing ace"
)
PAIRS = [
    ("A man speaks slowly in a low voice.", "He talks at a slow pace, with a deep tone."),
    ("Her pitch is low", "Her pitch is high"),
    ("  the same ", "the same"),
    ("", "an empty hypothesis"),
    ("an empty reference", " "),
    ("ends </s> [SEP] early", "Her pitch is low"),
    (TEXTS[6], TEXTS[8]),
    ("loud and fast " * 200, "loud and fast, then soft"),
]

TURNS = "{% for m in messages %}"
CHATML = (
    TURNS + "{{ '<|im_start|>' + m.role + '\\n' + m.content + '<|im_end|>\\n' }}{% endfor %}<|im_start|>assistant\n\n"
)
LLAMA3_TURNS = (
    "{{ '<|start_header_id|>' + m.role + '<|end_header_id|>\\n\\n' + m.content | trim + '<|eot_id|>' }}{% endfor %}"
    "{{ '<|start_header_id|>assistant<|end_header_id|>\\n\\n' }}"
)
SPLIT_SYSTEM = (
    "{% set given = messages[0].role == 'system' %}{% set rest = messages[1:] if given else messages %}"
    "{% set system = messages[0].content if given else '' %}"
)
LLAMA2 = SPLIT_SYSTEM + (
    "{% for m in rest %}{% set text = ('<<SYS>>\\n' + system + '\\n<</SYS>>\\n\\n' if given and loop.first else '') "
    "+ m.content %}{% if m.role == 'user' %}{{ bos_token + '[INST] ' + text.strip() + ' [/INST]' }}"
    "{% else %}{{ ' ' + text.strip() + ' ' + eos_token }}{% endif %}{% endfor %}"
)
ZEPHYR = (
    TURNS + "\n{{ ('<|user|>\n' if m.role == 'user' else '<|' + m.role + '|>\n') + m.content + eos_token }}\n"
    "{% endfor %}\n{{ '<|assistant|>\n' }}"
)
TEMPLATES = [
    ("smollm2", CHATML),
    (
        "smollm2",
        "{% if messages[0].role != 'system' %}{{ '<|im_start|>system\nIt\\'s me.<|im_end|>\n' }}{% endif %}" + CHATML,
    ),
    ("llama2_metaspace", CHATML),
    ("llama2_legacy", LLAMA2),
    ("llama2_metaspace", LLAMA2),
    ("llama2_legacy", ZEPHYR),
    ("llama2_metaspace", ZEPHYR),
    ("llama3", "{{ bos_token }}" + TURNS + LLAMA3_TURNS),
    (
        "llama3",
        SPLIT_SYSTEM + "{{ bos_token }}<|start_header_id|>system<|end_header_id|>\n\nCutting Knowledge Date: December "
        "2023\nToday Date: 26 Jul 2024\n\n{{ system | trim }}<|eot_id|>{% for m in rest %}" + LLAMA3_TURNS,
    ),
]
CHATS = [{"turns": [" Say 12 things.\n"]}, {"system": "Be brief. ", "turns": ["a dog", " The end ", "\nagain?"]}]


class DebianWordNet(WordNetCorpusReader):
    def map_wn(self, version="wordnet"):
        return None  # It maps other languages' offsets, from files that Debian does not have.


def open_wordnet(folder):
    root = shutil.copytree("/usr/share/wordnet", Path(folder) / "wordnet")
    (root / "lexnames").write_text("".join(f"{i:02} unused 0\n" for i in range(45)))
    nltk.data.path.append(folder)
    return DebianWordNet(str(root), None)


class NoWordNet:
    def synsets(self, _):
        return []


def meteor_cases(wordnet):
    def words(text, normalization):
        return re.findall(r"\w+|[^\w\s]", normalize(text, normalization).lower())

    def score(hypothesis, references, normalization, net):
        return meteor_score(
            [words(r, normalization) for r in references], words(hypothesis, normalization), wordnet=net
        )

    def synonyms(word):
        return sorted({name for synset in wordnet.synsets(word) for name in synset.lemma_names() if "_" not in name})

    rng = random.Random(1)
    texts = [
        [" ".join(rng.choices(WORDS.split(), k=rng.randint(0, 16))) for _ in range(rng.randint(2, 4))]
        for _ in range(60)
    ]
    return {
        "stems": {word: PorterStemmer().stem(word) for word in STEMMED.split()},
        "synonyms": {
            word: synonyms(word) for word in ["'hood", "zyrian", "geese", "wolves", "galore", "offer", "s", "qq"]
        },
        "sentences": [
            {
                "hypothesis": hypothesis,
                "references": references,
                "none": score(hypothesis, references, "none", wordnet),
                "basic": score(hypothesis, references, "basic", wordnet),
                "without_wordnet": score(hypothesis, references, "basic", NoWordNet()),
            }
            for hypothesis, *references in texts
        ],
    }


def bertscore_cases():
    def f1(model, layer):
        scorer = bert_score.BERTScorer(model_type=str(model), num_layers=layer, batch_size=1)
        return [scorer.score([hypothesis], [reference])[2].item() for hypothesis, reference in PAIRS]

    tiny = [("roberta", 1), ("roberta", 2), ("bert", 2)]
    return {
        "pairs": PAIRS,
        "tiny": [{"model": m, "layer": layer, "f1": f1(OUT.parent / "models" / m, layer)} for m, layer in tiny],
        "published": [{"model": m, "layer": layer, "f1": f1(m, layer)} for m, layer in PUBLISHED.items()],
    }


def chat_cases():
    def prompts(tokenizer, **options):
        def messages(chat):
            system = [{"role": "system", "content": chat["system"]}] if "system" in chat else []
            return system + [{"role": ["user", "assistant"][i % 2], "content": t} for i, t in enumerate(chat["turns"])]

        return [tokenizer.apply_chat_template(messages(chat), add_generation_prompt=True, **options) for chat in CHATS]

    stored = json.loads((OUT / "tokenizers.json").read_text(encoding="utf-8"))
    formats = []
    for name, template in TEMPLATES:
        with tempfile.TemporaryDirectory() as folder:
            for file, index in next(t for t in stored["tokenizers"] if t["name"] == name)["files"].items():
                (Path(folder) / file).write_text(stored["contents"][index], encoding="utf-8")
            (Path(folder) / "config.json").write_text('{"model_type": "llama"}')
            ids = prompts(AutoTokenizer.from_pretrained(folder), chat_template=template)
        formats.append({"tokenizer": name, "template": template, "prompts": ids})
    smollm2 = prompts(AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct"))
    return {"chats": CHATS, "formats": formats, "smollm2": smollm2}


def main():
    write("chat.json", chat_cases())
    with tempfile.TemporaryDirectory() as folder:
        write("meteor.json", meteor_cases(open_wordnet(folder)))
    write("bertscore.json", bertscore_cases())


if __name__ == "__main__":
    main()
