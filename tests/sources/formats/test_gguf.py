"""GGUF files against llama.cpp: its own test vectors, and its recorded answers to seeded texts."""

import json
import os

import pytest

import support
import tokmap
from llama_cpp import cases, samples
from tokmap.sources.formats.gguf import patterns

RECORDED = json.loads(samples.RECORDED.read_text())
# One name for each pattern, and one real vocabulary for each kind of model.
_PATTERNS = {repr(patterns.BY_NAME[name]): f"pre {name}" for name in cases.BYTE_LEVEL}
_BETWEEN = "\n__ggml_vocab_test__\n"
_REAL = ["real bert-bge", "real llama-spm", "real gpt-2", "real falcon"]
NAMES = cases.NAMES if support.FULL else [*_PATTERNS.values(), *samples.QUIRKS, *_REAL]


@pytest.mark.parametrize("name", NAMES)
def test_the_ids_are_llama_cpps(name, tmp_path):
    path, tokens = cases.prepare(name, tmp_path)
    model = cases.compiled(path, tmp_path)
    assert samples.digests(cases.answers_of(model, samples.texts(tokens))) == RECORDED[name]
    if (inputs := path.with_suffix(".gguf.inp")).exists():
        texts = inputs.read_bytes().decode().removesuffix(_BETWEEN).split(_BETWEEN)
        lines = path.with_suffix(".gguf.out").read_text().splitlines()
        assert len(texts) > 40
        assert [model.encode(text, False, False).tolist() for text in texts] == [
            [*map(int, line.split())] for line in lines
        ]


def test_names_that_share_a_pattern_share_llama_cpps_answers():
    for name in cases.BYTE_LEVEL:
        assert RECORDED[f"pre {name}"] == RECORDED[_PATTERNS[repr(patterns.BY_NAME[name])]], name


def test_only_the_header_is_read(tmp_path):
    general = {
        "llama.context_length": 4096,
        "tokenizer.chat_template": "{{ bos_token }}{{ messages[0].content }}!",
    }
    path = samples.write(tmp_path / "model.gguf", **samples.sentencepiece(3), general=general)
    os.truncate(path, 40 << 30)
    tokmap.compile(tmp_path, tmp_path / "model.tok")
    tokenizer = tokmap.Tokenizer.open(tmp_path / "model.tok")
    assert (tokenizer.max_length, tokenizer.role_to_token["eos"]) == (4096, "</s>")
    assert tokenizer.render_chat([{"role": "user", "content": "Hi"}]) == "<s>Hi!"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"pre": "new-model"}, "pre-tokenizer 'new-model' is not supported"),
        ({"model": "rwkv"}, "model 'rwkv' is not supported"),
        ({"model": "none"}, "no vocabulary"),
        ({"merges": None}, "lists no merges"),
        ({"token_type": "1"}, "token_type"),
    ],
)
def test_refusals_name_the_cause(tmp_path, keys, message):
    path = samples.write(tmp_path / "model.gguf", **samples.byte_level("qwen2") | keys)
    with pytest.raises(tokmap.TokmapError, match=message):
        tokmap.compile(path, tmp_path / "model.tok")


def test_a_header_that_is_cut_short_is_refused(tmp_path):
    path = samples.write(tmp_path / "model.gguf", **samples.byte_level("qwen2"))
    for size in 30_000, 900, 23, 5:
        os.truncate(path, size)
        with pytest.raises(tokmap.SourceError, match="truncated GGUF file"):
            tokmap.compile(path, tmp_path / "model.tok")
