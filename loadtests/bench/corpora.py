"""Training a vocabulary and encoding a corpus: whole commands, on all cores."""

import itertools
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from . import library, servers
from .corpus_peers import VOCAB_SIZE
from .library import Figures, print_table

SIZES = {"100 MB": 10**8, "1 GB": 10**9}
_PEER = Path(__file__).with_name("corpus_peers.py")
_TOKMAP = [sys.executable, "-m", "tokmap"]


def run(data: Path, peers: Path, rounds: int) -> Figures:
    texts = [text for name in (*library.CORPORA, "chat") for text in servers.documents(data, name)]
    # The trainers differ on blank lines and carriage returns, so the text has none.
    lines = [line for text in texts for line in text.replace("\r", "").split("\n") if line.strip()]
    gpt2, llama = library.source_of(data, "GPT-2"), library.source_of(data, "Llama 3")
    figures: Figures = {}
    with tempfile.TemporaryDirectory() as folder, servers.compiled(llama) as compiled:
        corpus, ours, theirs = (Path(folder, name) for name in ("corpus", "ours.npy", "theirs.npy"))
        for label, size in SIZES.items():
            _write(corpus, lines, size)
            for name, source, peer, python in (
                ("Llama 3", llama, "tokenizers", sys.executable),
                ("GPT-2", gpt2, "gigabpe", peers),
            ):
                train = [*_TOKMAP, "train", corpus, "--like", source, "--vocab-size", VOCAB_SIZE, "-qo", ours]
                commands = {"tokmap": train, peer: [python, _PEER, peer, source, corpus, theirs]}
                figures[f"Train, {name}'s pattern, {label}"] = _race(
                    commands, 1 if peer == "tokenizers" else rounds, lambda: _same_merges(ours, theirs)
                )
            _write(corpus, (json.dumps({"text": text}, ensure_ascii=False) for text in texts), size)
            commands = {
                "tokmap": [
                    *_TOKMAP,
                    "encode",
                    compiled,
                    corpus,
                    "--field=text",
                    "--no-add-special-tokens",
                    "-qo",
                    ours,
                ],
                "gigatoken": [peers, _PEER, "gigatoken", llama, corpus, theirs],
            }
            figures[f"Encode, Llama 3, {label}"] = _race(
                commands, rounds, lambda: np.array_equal(np.load(ours, "r"), np.load(theirs, "r"))
            )
    print_table(
        ["Seconds, CPU seconds, peak MB", "tokmap", "Peer", "Ratio of time", "Of CPU time"],
        [_row(name, each) for name, each in figures.items()],
    )
    return figures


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


def _merges(path: Path) -> list[list[str]]:
    merges = json.loads(path.read_bytes())["model"]["merges"]
    return [merge.split(" ") if isinstance(merge, str) else merge for merge in merges]


def _race(commands: dict[str, list[object]], rounds: int, agree: Callable[[], bool]) -> Figures:
    runs = [{name: _measure(command) for name, command in commands.items()} for _ in range(rounds)]
    if not agree():
        raise RuntimeError(f"the results of {' and '.join(commands)} differ")
    return {
        name: [*map(statistics.median, zip(*(each[name] for each in runs), strict=True))] for name in commands
    }


def _measure(command: list[object]) -> tuple[float, float, float]:
    """Through `time`, since a child of this process would start with its peak memory."""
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
