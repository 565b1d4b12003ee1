"""Chunking from Python on one core, against three libraries: its speed, and where it cuts."""

import json
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import tokenizers

from . import library, servers
from .library import Figures, print_table

TARGETS = {"semchunk": 10, "semantic-text-splitter": 10, "chonkie": 3}
# The only peer that knows Markdown.
MARKDOWN_PEER = "semantic-text-splitter"
CORPUS_BYTES = 2_000_000
DOCS = Path(__file__).parents[2] / "docs"
CASES = [
    ("GPT-2", "english", 512),
    ("GPT-2", "code", 512),
    ("GPT-2", "multilingual", 128),
    ("BERT", "english", 256),
    ("GPT-2", "markdown", 256),
]


def run(data: Path, peers: Path, rounds: int) -> Figures:
    figures: Figures = {}
    for model, corpus, most in CASES:
        if corpus == "markdown":
            texts, format = [path.read_text() for path in sorted(DOCS.glob("*.md"))], "markdown"
        else:
            texts, format = library.first_bytes(servers.documents(data, corpus), CORPUS_BYTES), "text"
        source = library.source_of(data, model)
        figures[f"{model}, {corpus}, {most}"] = compare(source, texts, most, format, peers, rounds)
    names = ["tokmap", *TARGETS]
    print_table(
        ["Chunking, MB/s", "tokmap", *(f"{name}, target {target}x" for name, target in TARGETS.items())],
        [[name, *(_cell(case, each) for each in names)] for name, case in figures.items()],
    )
    return figures


def compare(source: Path, texts: list[str], most: int, format: str, peers: Path, rounds: int) -> Figures:
    reference = tokenizers.Tokenizer.from_file(str(source))
    with servers.compiled(source) as compiled, tempfile.NamedTemporaryFile("w") as file:
        json.dump(texts, file)
        file.flush()
        others = [MARKDOWN_PEER] if format == "markdown" else TARGETS
        setups = {"tokmap": (sys.executable, compiled)} | dict.fromkeys(others, (peers, source))
        # The peers that take seconds vary little, and run once.
        runs = {
            name: [
                _measure(python, name, path, file.name, most, format)
                for _ in range(rounds if name in ("tokmap", "chonkie") else 1)
            ]
            for name, (python, path) in setups.items()
        }
    case: Figures = {}
    for name, each in runs.items():
        chunks = each[0]["chunks"]
        counts = map(len, reference.encode_batch_fast(chunks, add_special_tokens=False))
        faults = {"too long": sum(count > most for count in counts)}
        if format == "markdown":
            faults["end in a heading"] = sum(map(_ends_in_heading, chunks))
            faults["hold half a fence"] = sum(_fences(chunk) % 2 for chunk in chunks)
        seconds = statistics.median(run["seconds"] for run in each)
        case[name] = {"speed": library.megabytes(texts) / seconds, "chunks": len(chunks), "faults": faults}
    kept = "".join("".join(runs["tokmap"][0]["chunks"]).split())
    if case["tokmap"]["faults"]["too long"] or kept != "".join("".join(texts).split()):
        raise RuntimeError("tokmap's chunks are too long, or lose text")
    return case


def _fences(chunk: str) -> int:
    return len(re.findall(r"^\s*```", chunk, re.MULTILINE))


def _ends_in_heading(chunk: str) -> bool:
    return bool(re.match(r"#{1,6} ", chunk.rstrip().rpartition("\n")[2])) and not _fences(chunk) % 2


def _measure(python: object, *arguments: object) -> Figures:
    command = [python, Path(__file__).with_name("chunkers.py"), *arguments]
    return json.loads(subprocess.check_output([*map(str, command)]))


def _cell(case: Figures, name: str) -> str:
    if name not in case:
        return ""
    own, ratio = case[name], case["tokmap"]["speed"] / case[name]["speed"]
    notes = f"{own['chunks']:,} chunks" + "".join(f", {n} {fault}" for fault, n in own["faults"].items() if n)
    return f"{own['speed']:.1f}{'' if name == 'tokmap' else f', {ratio:.1f}x'} ({notes})"
