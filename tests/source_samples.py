"""Small sources of every format, made with their makers' libraries, and ways to compare what is read."""

import base64
import dataclasses
import functools
import io
import json
import struct
import tempfile
from pathlib import Path
from pydoc_data.topics import topics

import sentencepiece
import tokenizers
from huggingface_hub import hf_hub_download

import support
import tokmap

PROSE = [line for name in ("assignment", "calls", "types") for line in topics[name].splitlines() if line]
TEXTS = [
    *PROSE[::25],
    "",
    " ",
    "  Two  spaces,\ta tab\r\nand a line break. ",
    "Don't STOP: it's 12345.678% of ``quoted'' naïve café ﬁ ½",
    "日本語のテキスト, Привет, مرحبا 👩‍👩‍👧 e\u0301\u0085\u00a0\u200b",
    "a<s>b </s> <unk> <pad>x <mask> y[CLS] [SEP][MASK] [UNK] <|endoftext|> <extra_id_3>",
    "an <Added> <ADDED> <tool> word<sep>and <user> <ctl> <image> ▁marked",
    "x" * 130 + " " * 40 + "-" * 7,
]
PATTERN = r"\p{L}+|\p{N}{1,2}| ?[^\s\p{L}\p{N}]+|\s+"


def real_texts():
    return TEXTS + support.cases() + [text for name in support.CORPORA for text in support.documents(name, 6)]


def opened(source, **options):
    with tempfile.TemporaryDirectory() as folder:
        tokmap.compile(source, Path(folder, "model.tok"), **options)
        return tokmap.Tokenizer.open(Path(folder, "model.tok"))


def contents(spec):
    """A Spec in a form that compares with ==, without what says how it was made."""
    fields = {field.name: getattr(spec, field.name) for field in dataclasses.fields(spec)}
    info = dataclasses.replace(spec.info, source_digest="", options=None)
    fields["pipelines"] = {pipeline: contents(other) for pipeline, other in spec.pipelines.items()}
    return fields | {"merges": spec.merges.tolist(), "scores": spec.scores.tolist(), "info": info}


def write(folder, files):
    """Each file is bytes, text, or a value to be written as JSON."""
    for name, content in files.items():
        text = content if isinstance(content, str | bytes) else json.dumps(content, indent=1)
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def write_file(folder, name, content):
    return write(folder, {name: content}) / name


def hub_files(repo, *names):
    return {name: Path(hf_hub_download(repo, name)).read_bytes() for name in names}


@functools.cache
def trained_spm(model_type="unigram", **settings):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(PROSE),
        model_writer=model,
        model_type=model_type,
        **{"vocab_size": 600, "hard_vocab_limit": False, "minloglevel": 2, "num_threads": 1} | settings,
    )
    return model.getvalue()


@functools.cache
def _byte_level_json():
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(PROSE, 500, show_progress=False, special_tokens=["<|endoftext|>"])
    return tokenizer.to_str()


def byte_level():
    """A tokenizer.json of GPT-2's kind, parsed."""
    return json.loads(_byte_level_json())


def vocab_and_merges():
    model = byte_level()["model"]
    merges = "".join(f"{left} {right}\n" for left, right in model["merges"])
    return {"vocab.json": model["vocab"], "merges.txt": f"#version: 0.2\n{merges}"}


def word_list():
    words = sorted({word for line in PROSE for word in line.lower().split() if word.isalpha()})[:300]
    letters = [prefix + letter for prefix in ("", "##") for letter in "abcdefghijklmnopqrstuvwxyz.,"]
    return "".join(
        f"{t}\n" for t in dict.fromkeys(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *words])
    )


def small_ranks():
    words = b"th|he|the|in|an| the|ing|and|nd|  |    |tion|on|ti|unreachable".split(b"|")
    return {token: rank for rank, token in enumerate([bytes([byte]) for byte in range(256)] + words)}


def rank_file(ranks):
    return b"".join(b"%s %d\n" % (base64.b64encode(token), rank) for token, rank in ranks.items())


def tekken(version="v3", **more):
    vocab = [{"rank": r, "token_bytes": base64.b64encode(t).decode()} for t, r in small_ranks().items()]
    sizes = {"default_vocab_size": len(vocab) + 30 - 4, "default_num_special_tokens": 30}
    return {"config": {"pattern": PATTERN, "version": version} | sizes, "vocab": vocab} | more


def flat_file(vocab, special_tokens, config=None, max_length=512):
    """The flat layout as its original writer makes it: in no order of ids, and with no config."""

    def string(text):
        return struct.pack("<q", len(text.encode())) + text.encode()

    def entries(ids):
        return struct.pack("<q", len(ids)) + b"".join(
            string(t) + struct.pack("<q", ids[t]) for t in sorted(ids)
        )

    ending = b"" if config is None else string(config)
    return struct.pack("<q", max_length) + entries(vocab) + entries(special_tokens) + ending


def every_format():
    """By name: the files of a folder, the one that defines the tokens first, and the options they need."""
    pipeline = byte_level()
    ids = pipeline["model"].pop("vocab")
    unigram = tokenizers.SentencePieceUnigramTokenizer(
        [("<unk>", 0.0), ("▁", -1.5), ("a", -2.25), ("▁a", -3.1)]
    )
    configs = {
        "config.json": {"model_type": "llama", "max_position_embeddings": 4096},
        "tokenizer_config.json": {
            "tokenizer_class": "LlamaTokenizer",
            "add_bos_token": True,
            "pad_token": {"__type": "AddedToken", "content": "<pad>", "lstrip": True},
            "additional_special_tokens": ["<tool>"],
            "chat_template": [{"name": "default", "template": "{{ messages }}"}],
        },
        "special_tokens_map.json": {"eos_token": {"content": "</s>", "rstrip": True}},
        "added_tokens.json": {"<Added>": 600},
    }
    plain_bpe = trained_spm("bpe", byte_fallback=True, normalization_rule_name="identity")
    return {
        "tokenizer.json": ({"tokenizer.json": byte_level()}, {}),
        "unigram.json": ({"tokenizer.json": json.loads(unigram.to_str())}, {}),
        "sentencepiece": ({"spiece.model": trained_spm(normalization_rule_name="identity")}, {}),
        "folder": ({"tokenizer.model": plain_bpe} | configs, {}),
        "tiktoken": ({"a.tiktoken": rank_file(small_ranks())}, {"pattern": PATTERN}),
        "tekken": ({"tekken.json": tekken()}, {}),
        "vocab.txt": ({"vocab.txt": word_list()}, {}),
        "vocab.json": (vocab_and_merges(), {}),
        "flat": ({"tokenizer.bin": flat_file(ids, {"<|endoftext|>": 0}, json.dumps(pipeline))}, {}),
    }
