"""Real tokenizers and text for the tests, and the reference's view of them."""

import functools
import itertools
import json
import os
import tempfile
from pathlib import Path

import huggingface_hub
import pytest
import tokenizers

import tokmap

HUB_MODELS = {
    "gpt2": "openai-community/gpt2",
    "roberta": "FacebookAI/roberta-base",
    "xlm_roberta": "FacebookAI/xlm-roberta-base",
    "t5": "google-t5/t5-small",
    "bert": "google-bert/bert-base-uncased",
    "bert_multilingual": "google-bert/bert-base-multilingual-cased",
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
}
DATA_MODELS = [
    "cl100k_base",
    "o200k_base",
    "llama3",
    "qwen",
    "mistral_tekken",
    "deepseek_v4",
    "mistral_v1",
    "mistral_v3",
    "gemma4",
    "deberta_v3",
]
CORPORA = ["english", "code", "multilingual", "chat"]


def unavailable(reason):
    """Skips the test on a developer's machine; in CI, where nothing may be missing, fails it."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def data_folder():
    if not os.environ.get("TOKMAP_TEST_DATA"):
        unavailable("TOKMAP_TEST_DATA does not name a folder of tokenizers and corpora")
    return Path(os.environ["TOKMAP_TEST_DATA"])


@functools.cache
def tokenizer_json(name):
    if name in HUB_MODELS:
        return Path(huggingface_hub.hf_hub_download(HUB_MODELS[name], "tokenizer.json"))
    return data_folder() / "tokenizers" / f"{name}.json"


@functools.cache
def _scratch():
    return tempfile.TemporaryDirectory(prefix="tokmap-tests-")


@functools.cache
def compiled(name):
    """The path of NAME.tok, compiled once per test process."""
    path = Path(_scratch().name) / f"{name}.tok"
    tokmap.compile(HUB_MODELS.get(name) or tokenizer_json(name), path)
    return path


def reference(name):
    """The reference tokenizer, without the truncation and padding that its file may store."""
    tokenizer = tokenizers.Tokenizer.from_file(str(tokenizer_json(name)))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def _texts(path, limit=None):
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line)["text"] for line in itertools.islice(lines, limit)]


def documents(corpus, limit=None):
    return _texts(data_folder() / "corpus" / f"{corpus}.jsonl", limit)


def cases():
    return _texts(data_folder() / "cases.jsonl")
