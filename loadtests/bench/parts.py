"""tokmap's parts alone: the cache on against off, the split against a regex, and time per byte by size."""

import itertools
import json
import random
import statistics
import string
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import tokmap
from tokmap import _kernels, patterns
from tokmap.sources import reader

from . import library, servers
from .library import Figures

_TURNS = 10


def run(data: Path, rounds: int) -> Figures:
    source = library.source_of(data, "Llama 3")
    corpora = {name: library.first_bytes(servers.documents(data, name)) for name in library.CORPORA}
    with servers.compiled(source) as compiled:
        texts = {
            "English": corpora["english"],
            "no repeated words": _random_words(),
            "multi-turn chats": _chats(data),
        }
        figures = {
            "cache": {name: _cache(compiled, each, 2 * rounds + 1) for name, each in texts.items()},
            "split": {name: _split(source, compiled, each) for name, each in corpora.items()},
            "ns_per_byte": _sizes(compiled, corpora["english"]),
        }
    print(json.dumps(figures, indent=2))
    return figures


def _random_words() -> list[str]:
    rng = random.Random(0)
    words = ("".join(rng.choices(string.ascii_lowercase, k=rng.randint(6, 12))) for _ in itertools.count())
    return [" ".join(itertools.islice(words, 500)) for _ in range(library.CORPUS_BYTES // 5000)]


def _chats(data: Path) -> list[str]:
    """Each request repeats its conversation so far and adds a turn."""
    turns = [f"<|eot_id|>{turn}" for turn in servers.documents(data, "chat")]
    conversations = (turns[start : start + _TURNS] for start in range(0, len(turns), _TURNS))
    return library.first_bytes([prompt for each in conversations for prompt in itertools.accumulate(each)])


def _cache(compiled: Path, texts: list[str], rounds: int) -> dict[str, float]:
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump(texts, file)
        file.flush()
        runs = [
            {
                engine: library.measure(Path(sys.executable), engine, compiled, Path(file.name))
                for engine in ("tokmap", "tokmap uncached")
            }
            for _ in range(rounds)
        ]
    if len({result["ids"] for each in runs for result in each.values()}) != 1:
        raise RuntimeError("the cache changed the ids")
    size = library.megabytes(texts)
    return {
        engine: round(size / statistics.median(each[engine]["encode"] for each in runs)) for engine in runs[0]
    }


def _seconds(call: Callable[[], Any]) -> float:
    def once() -> float:
        started = time.perf_counter()
        call()
        return time.perf_counter() - started

    return statistics.median(once() for _ in range(3))


def _split(source: Path, compiled: Path, texts: list[str]) -> dict[str, float]:
    """MB/s on pieces of 32 documents, so that setting up a call does not count."""
    tokenizer = tokmap.Tokenizer.open(compiled)
    file, (plan,) = tokenizer._model.file, tokenizer._model.plan["pre_tokenizers"]
    regex = patterns.compile(reader.read(source).pre_tokenizers[0]["pattern"]["Regex"], "oniguruma")
    pieces = ["".join(texts[start : start + 32]) for start in range(0, len(texts), 32)]
    size = library.megabytes(pieces)

    def simd(text: str) -> Any:
        return _kernels.split_words(file.image, file.sections, plan, text)[0]

    if not all(
        np.array_equal(simd(text), np.frombuffer(regex(text.encode()), np.uint32)[::2]) for text in pieces
    ):
        raise RuntimeError("the grammar and the regex split differently")
    speeds = {"regex": round(size / _seconds(lambda: all(regex(text.encode()) for text in pieces)), 1)}
    for tier in reversed(_kernels.simd_tiers()):
        _kernels.use_simd_tier(tier)
        speeds[tier] = round(size / _seconds(lambda: all(len(simd(text)) for text in pieces)))
    return speeds


def _sizes(compiled: Path, texts: list[str]) -> dict[str, float]:
    """One call on the same megabyte repeated, cache warm, so that only the size differs."""
    tokenizer = tokmap.Tokenizer.open(compiled)
    unit = "".join(library.first_bytes(texts, 1_000_000))
    tokenizer.encode(unit)
    figures = {}
    for count in (1, 10, 100):
        text = unit * count
        figures[f"{count} MB"] = round(
            _seconds(lambda text=text: tokenizer.encode(text)) * 1e9 / len(text.encode()), 2
        )
    return figures
