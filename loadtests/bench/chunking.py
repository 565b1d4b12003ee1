"""Chunking from Python on one core, against three libraries."""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import tokenizers

from . import library, servers
from .library import Figures, print_table

TARGETS = {"semchunk": 10, "semantic-text-splitter": 10, "chonkie": 3}
CORPUS_BYTES = 2_000_000
CASES = [
    ("GPT-2", "english", 512),
    ("GPT-2", "code", 512),
    ("GPT-2", "multilingual", 128),
    ("BERT", "english", 256),
]


def run(data: Path, peers: Path, rounds: int) -> Figures:
    figures: Figures = {}
    for model, corpus, most in CASES:
        source = library.source_of(data, model)
        reference = tokenizers.Tokenizer.from_file(str(source))
        texts = library.first_bytes(servers.documents(data, corpus), CORPUS_BYTES)
        with servers.compiled(source) as compiled, tempfile.NamedTemporaryFile("w") as file:
            json.dump(texts, file)
            file.flush()
            setups = {"tokmap": (sys.executable, compiled)} | dict.fromkeys(TARGETS, (peers, source))
            runs = [
                {
                    name: _measure(python, name, path, file.name, most)
                    for name, (python, path) in setups.items()
                }
                for _ in range(rounds)
            ]
        case = figures[f"{model}, {corpus}, {most}"] = {}
        for name in setups:
            chunks = runs[0][name]["chunks"]
            counts = [*map(len, reference.encode_batch_fast(chunks, add_special_tokens=False))]
            seconds = statistics.median(each[name]["seconds"] for each in runs)
            over = sum(count > most for count in counts)
            case[name] = {"speed": library.megabytes(texts) / seconds, "chunks": len(chunks), "over": over}
        kept = "".join("".join(runs[0]["tokmap"]["chunks"]).split())
        if case["tokmap"]["over"] or kept != "".join("".join(texts).split()):
            raise RuntimeError("tokmap's chunks are too long, or lose text")
    print_table(
        ["Chunking, MB/s", "tokmap", *(f"{name}, target {target}x" for name, target in TARGETS.items())],
        [[name, *(_cell(case, each) for each in case)] for name, case in figures.items()],
    )
    return figures


def _measure(python: object, *arguments: object) -> Figures:
    command = [python, Path(__file__).with_name("chunkers.py"), *arguments]
    return json.loads(subprocess.check_output([*map(str, command)]))


def _cell(case: Figures, name: str) -> str:
    own, ratio = case[name], case["tokmap"]["speed"] / case[name]["speed"]
    notes = f"{own['chunks']:,} chunks" + (f", {own['over']} too long" if own["over"] else "")
    return f"{own['speed']:.1f}{'' if name == 'tokmap' else f', {ratio:.1f}x'} ({notes})"
