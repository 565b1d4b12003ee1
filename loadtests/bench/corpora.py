"""Training a vocabulary and encoding a corpus: whole commands, on all cores."""

import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from . import library, servers
from .corpus_peers import VOCAB_SIZE
from .library import Figures, print_table

SIZES = {"100 MB": 10**8, "1 GB": 10**9}
_PEER = Path(__file__).with_name("corpus_peers.py")
_TOKMAP = [sys.executable, "-m", "tokmap"]


def train(data: Path, peers: Path, rounds: int) -> Figures:
    # The trainers differ on blank lines and carriage returns, so the text has none.
    lines = [line for text in _texts(data) for line in text.replace("\r", "").split("\n") if line.strip()]
    figures: Figures = {}
    with tempfile.TemporaryDirectory() as folder:
        corpus, ours, theirs = (Path(folder, name) for name in ("corpus", "ours.json", "theirs.json"))
        for label, size in SIZES.items():
            _write(corpus, lines, size)
            for name, peer, python in (
                ("Llama 3", "tokenizers", sys.executable),
                ("GPT-2", "gigabpe", peers),
            ):
                source = library.source_of(data, name)
                command = [
                    *_TOKMAP,
                    "train",
                    corpus,
                    "--like",
                    source,
                    "--vocab-size",
                    VOCAB_SIZE,
                    "-qo",
                    ours,
                ]
                commands = {"tokmap": command, peer: [python, _PEER, peer, source, corpus, theirs]}
                figures[f"Train, {name}'s pattern, {label}"] = _race(
                    commands, 1 if peer == "tokenizers" else rounds, _same_merges
                )
    return _shown(figures)


def encode(data: Path, peers: Path, rounds: int, output: str) -> Figures:
    """`output` is "npy" or "parquet". datasets would take minutes on the gigabyte, and is spared it."""
    texts, llama = _texts(data), library.source_of(data, "Llama 3")
    figures: Figures = {}
    with tempfile.TemporaryDirectory() as folder, servers.compiled(llama) as compiled:
        ours, theirs = Path(folder, f"ours.{output}"), Path(folder, f"theirs.{output}")
        formats = {"JSON Lines": "c.jsonl"} if output == "npy" else {}
        for (label, size), (kind, name) in itertools.product(
            SIZES.items(), (formats | {"Parquet": "c.parquet"}).items()
        ):
            corpus = Path(folder, name)
            if kind == "Parquet":
                _write_parquet(corpus, texts, size)
            else:
                _write(corpus, (json.dumps({"text": text}, ensure_ascii=False) for text in texts), size)
            command = [*_TOKMAP, "encode", compiled, corpus, "--no-add-special-tokens", "-qo", ours]
            pythons = {"gigatoken": peers}
            if output == "parquet" and size == min(SIZES.values()):
                pythons["datasets"] = Path(sys.executable)
            for peer, python in pythons.items():
                commands = {"tokmap": command, peer: [python, _PEER, peer, llama, corpus, theirs]}
                figures[f"{kind} to .{output}, {label}, {peer}"] = _race(
                    commands, 1 if peer == "datasets" else rounds, _same_ids
                )
    return _shown(figures)


def _texts(data: Path) -> list[str]:
    return [text for name in (*library.CORPORA, "chat") for text in servers.documents(data, name)]


def _shown(figures: Figures) -> Figures:
    print_table(
        ["Seconds, CPU seconds, peak MB", "tokmap", "Peer", "Ratio of time", "Of CPU time"],
        [_row(name, each) for name, each in figures.items()],
    )
    return figures


def _write_parquet(path: Path, texts: list[str], size: int) -> None:
    """`size` bytes of text, compressed with Snappy in row groups of 1,000, as FineWeb is."""
    totals = itertools.accumulate(itertools.cycle([len(text.encode()) for text in texts]))
    count = next(count for count, total in enumerate(totals, 1) if total >= size)
    column = pa.chunked_array([pa.array(texts)] * -(count // -len(texts)))[:count]
    parquet.write_table(pa.table({"id": np.arange(count), "text": column}), path, row_group_size=1000)


def _write(path: Path, lines: Iterable[str], size: int) -> None:
    """Starts again when the lines run out."""
    with path.open("wb") as file:
        for line in itertools.cycle(f"{line}\n".encode() for line in lines):
            if (size := size - file.write(line)) <= 0:
                return


def _same_merges(ours: Path, theirs: Path) -> bool:
    """gigabpe leaves out the bytes that the text lacks, and so has room for a few more merges."""
    merges = _merges(ours)
    return len(merges) > VOCAB_SIZE - 1000 and merges == _merges(theirs)[: len(merges)]


def _same_ids(ours: Path, theirs: Path) -> bool:
    if ours.suffix == ".npy":
        return np.array_equal(np.load(ours, "r"), np.load(theirs, "r"))
    # datasets keeps its result as files of Arrow.
    caches = [pa.ipc.open_stream(str(path)).read_all() for path in sorted(theirs.glob("**/cache-*.arrow"))]
    table = pa.concat_tables(caches) if theirs.is_dir() else parquet.read_table(theirs, columns=["input_ids"])
    return parquet.read_table(ours, columns=["input_ids"])[0].equals(table["input_ids"])


def _merges(path: Path) -> list[list[str]]:
    merges = json.loads(path.read_bytes())["model"]["merges"]
    return [merge.split(" ") if isinstance(merge, str) else merge for merge in merges]


def _race(commands: dict[str, list[object]], rounds: int, agree: Callable[[Path, Path], bool]) -> Figures:
    """Each command ends with its output."""
    runs = [{name: _measure(command) for name, command in commands.items()} for _ in range(rounds)]
    if not agree(*(Path(command[-1]) for command in commands.values())):
        raise RuntimeError(f"the results of {' and '.join(commands)} differ")
    return {
        name: [*map(statistics.median, zip(*(each[name] for each in runs), strict=True))] for name in commands
    }


def _measure(command: list[object]) -> tuple[float, float, float]:
    """Through `time`, since a child of this process would start with its peak memory."""
    # No command pays for removing an earlier output, or for writing it to the disk.
    shutil.rmtree(command[-1], ignore_errors=True)
    Path(command[-1]).unlink(missing_ok=True)
    os.sync()
    with tempfile.NamedTemporaryFile("r") as report:
        subprocess.run(["time", "-o", report.name, "-f", "%e %U %S %M", *map(str, command)], check=True)
        seconds, user, system, kilobytes = map(float, report.read().split())
    return seconds, user + system, kilobytes / 1000


def _row(name: str, figures: Figures) -> list[str]:
    (_, ours), (peer, theirs) = figures.items()
    show = "{:.1f}, {:.1f}, {:,.0f}".format
    return [
        name,
        show(*ours),
        f"{show(*theirs)} ({peer})",
        *(f"{theirs[at] / ours[at]:.1f}x" for at in (0, 1)),
    ]
