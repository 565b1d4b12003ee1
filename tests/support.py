"""Real tokenizers and text for the tests, and the reference's view of them."""

import fcntl
import functools
import itertools
import json
import os
from pathlib import Path

import huggingface_hub
import pytest
import tokenizers

import tokmap

ROOT = Path(__file__).parents[1]
FULL = bool(os.environ.get("TOKMAP_TEST_FULL"))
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


def only_in_full(values):
    """As parameters that are left to `make test-full`."""
    return [pytest.param(value, marks=pytest.mark.full) for value in values]


def data_folder():
    folder = Path(os.environ.get("TOKMAP_TEST_DATA") or ROOT / ".data").absolute()
    if not folder.is_dir():
        pytest.fail(f"there is no test data in {folder}: run `make data`", pytrace=False)
    return folder


@functools.cache
def tokenizer_json(name):
    if name in HUB_MODELS:
        return Path(huggingface_hub.hf_hub_download(HUB_MODELS[name], "tokenizer.json"))
    return data_folder() / "tokenizers" / f"{name}.json"


def made_once(name, make):
    """The path of a file or folder that `make(path)` writes once for all the processes of a run."""
    path = Path(os.environ["TOKMAP_TEST_SCRATCH"], name)
    with path.with_name(f"{name}.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # Whatever a failed attempt left behind must not pass for the result.
        if not os.fstat(lock.fileno()).st_size:
            make(path)
            lock.write("made")
    return path


def compiled(name):
    """The path of NAME.tok. Other tests read it too, so change only a copy."""
    return made_once(
        f"{name}.tok", lambda path: tokmap.compile(HUB_MODELS.get(name) or tokenizer_json(name), path)
    )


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
