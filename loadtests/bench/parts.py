"""tokmap's parts alone: the cache, splitting, offsets, tables, compiling, and time per byte."""

import itertools
import json
import random
import re
import statistics
import string
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import tokmap
from tokmap import _kernels
from tokmap.patterns import backtracking
from tokmap.sources import reader

from . import library, servers
from .library import Figures

_TURNS = 10
_COMPILE = """
import sys, time, tokmap
started = time.perf_counter()
tokmap.compile(*sys.argv[1:])
print(time.perf_counter() - started)
"""


def run(data: Path, rounds: int) -> Figures:
    source = library.source_of(data, "Llama 3")
    corpora = {name: library.first_bytes(servers.documents(data, name)) for name in library.CORPORA}
    with servers.compiled(source) as compiled, tempfile.TemporaryDirectory() as folder:
        unseen = _compile_respelled(source, Path(folder))
        cached = {"tokmap": ("tokmap", compiled), "tokmap uncached": ("tokmap uncached", compiled)}
        patterns = {"grammar": ("tokmap", compiled), "automaton": ("tokmap", unseen)}
        located = {"ids": ("tokmap", compiled), "with offsets": ("tokmap with offsets", compiled)}
        texts = {
            "English": corpora["english"],
            "no repeated words": _random_words(),
            "multi-turn chats": _chats(data),
        }
        figures = {
            "cache": {name: speeds(cached, each, 2 * rounds + 1) for name, each in texts.items()},
            "split": {name: _split(source, compiled, unseen, each) for name, each in corpora.items()},
            "unseen_pattern": {name: speeds(patterns, each, rounds) for name, each in corpora.items()},
            "offsets": {name: speeds(located, each, rounds) for name, each in corpora.items()},
            "tables": {name: _tables(path) for name, (_, path) in patterns.items()},
            "compile": _compile_seconds(source, Path(folder), rounds),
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


def _compile_respelled(source: Path, folder: Path) -> Path:
    """The same tokenizer, with its pattern in a group so that no grammar is recognised."""
    document = json.loads(source.read_bytes())
    pattern = document["pre_tokenizer"]["pretokenizers"][0]["pattern"]
    pattern["Regex"] = f"(?:{pattern['Regex']})"
    (folder / "unseen.json").write_text(json.dumps(document))
    tokmap.compile(folder / "unseen.json", folder / "unseen.tok")
    if tokmap.Tokenizer.open(folder / "unseen.tok")._model.describe()["split"] != "automaton":
        raise RuntimeError("the respelled pattern is not run by an automaton")
    return folder / "unseen.tok"


def _tables(path: Path) -> Figures:
    """Each group of sections' kilobytes, and the time to open the file."""
    sizes: Counter[str] = Counter()
    for name, size in tokmap.Tokenizer.open(path)._model.describe()["sections"].items():
        sizes[re.split(r"[.#]", name)[0]] += size
    opens = [library.measure(Path(sys.executable), "tokmap", path)["open"] for _ in range(15)]
    kilobytes = {name: round(size / 1000) for name, size in sizes.most_common()}
    return {"open_ms": round(statistics.median(opens) * 1e3, 2), "kB": kilobytes}


def _compile_seconds(source: Path, folder: Path, rounds: int) -> dict[str, float]:
    """Each in a fresh process. tokmap's time includes importing its compiler and writing the file."""
    ours, theirs = [], []
    for _ in range(rounds):
        command = [sys.executable, "-c", _COMPILE, source, folder / "timed.tok"]
        ours.append(float(subprocess.run(command, capture_output=True, check=True).stdout))
        theirs.append(library.measure(Path(sys.executable), library.REFERENCE, source)["open"])
    return {
        "tokmap": round(statistics.median(ours), 3),
        library.REFERENCE: round(statistics.median(theirs), 3),
    }


def speeds(setups: dict[str, tuple[str, Path]], texts: list[str], rounds: int) -> dict[str, float]:
    """MB/s of each engine and file, which must all give the same ids."""
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump(texts, file)
        file.flush()
        runs = [
            {
                name: library.measure(Path(sys.executable), *setup, Path(file.name))
                for name, setup in setups.items()
            }
            for _ in range(rounds)
        ]
    if len({result["ids"] for each in runs for result in each.values()}) != 1:
        raise RuntimeError(f"the ids differ between {' and '.join(setups)}")
    size = library.megabytes(texts)
    return {name: round(size / statistics.median(each[name]["encode"] for each in runs)) for name in setups}


def _seconds(call: Callable[[], Any]) -> float:
    def once() -> float:
        started = time.perf_counter()
        call()
        return time.perf_counter() - started

    return statistics.median(once() for _ in range(3))


def _split(source: Path, compiled: Path, unseen: Path, texts: list[str]) -> dict[str, float]:
    """MB/s on pieces of 32 documents, so that setting up a call does not count."""
    regex = backtracking.compile(reader.read(source).pre_tokenizers[0]["pattern"]["Regex"], "oniguruma")
    pieces = ["".join(texts[start : start + 32]) for start in range(0, len(texts), 32)]
    size = library.megabytes(pieces)
    started = time.perf_counter()
    expected = [regex(text.encode()) for text in pieces]
    figures = {"regex": round(size / (time.perf_counter() - started), 1)}

    def speed(path: Path) -> int:
        model = tokmap.Tokenizer.open(path)._model

        def starts(text: str) -> Any:
            return _kernels.split_words(
                model.file.image, model.file.sections, model.plan["pre_tokenizers"], text
            )[0]

        for text, spans in zip(pieces, expected, strict=True):
            if not np.array_equal(starts(text), np.frombuffer(spans, np.uint32)[::2]):
                raise RuntimeError("a kernel and the regex split differently")
        return round(size / _seconds(lambda: all(len(starts(text)) for text in pieces)))

    for tier in reversed(_kernels.simd_tiers()):
        _kernels.use_simd_tier(tier)
        figures[tier] = speed(compiled)
    return figures | {"automaton": speed(unseen)}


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
