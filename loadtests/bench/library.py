"""Encoding, decoding and opening from Python on one core, against every peer."""

import json
import statistics
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import huggingface_hub

from . import servers

REFERENCE = "tokenizers 0.23"
PEERS = ["tokenizers 1.0", "gigatoken", "fastokens", "tokie", "tiktoken", "nanotoken"]
CORPORA = ["english", "code", "multilingual"]
CORPUS_BYTES = 10_000_000
# A Hub id, or the name of a file in the data folder.
MODELS = {
    "GPT-2": "openai-community/gpt2",
    "Llama 3": "llama3",
    "o200k": "o200k_base",
    "Tekken": "mistral_tekken",
    "DeepSeek": "deepseek_v4",
    "cl100k": "cl100k_base",
    "Mistral v1": "mistral_v1",
    "BERT": "google-bert/bert-base-uncased",
    "T5": "google-t5/t5-small",
    "DeBERTa-v3": "deberta_v3",
    "Kimi K2": "kimi_k2",
    "Seed-OSS": "seed_oss",
    "Ling": "ling",
}
FAMILIES = {
    "Byte-level BPE": list(MODELS)[:6],
    "SentencePiece BPE, WordPiece, Unigram": list(MODELS)[6:10],
    "Kimi K2, Seed-OSS, Ling": list(MODELS)[10:],
}
# After the first round, a peer this much slower than the best is not run again.
_HOPELESS = 2.0

Figures = dict[str, Any]


def source_of(data: Path, model: str) -> Path:
    if "/" in MODELS[model]:
        return Path(huggingface_hub.hf_hub_download(MODELS[model], "tokenizer.json"))
    usual = data / "tokenizers" / f"{MODELS[model]}.json"
    return usual if usual.exists() else data / "more" / usual.name


def print_table(heading: list[str], rows: list[list[str]]) -> None:
    lines = [heading, ["---"] * len(heading), *rows]
    print("".join(f"\n| {' | '.join(line)} |" for line in lines), flush=True)


def first_bytes(texts: list[str], size: int = CORPUS_BYTES) -> list[str]:
    for count, text in enumerate(texts):
        size -= len(text.encode())
        if size < 0:
            return texts[:count]
    return texts


def megabytes(texts: list[str]) -> float:
    return sum(len(text.encode()) for text in texts) / 1e6


def measure(python: Path, engine: str, *paths: Path) -> Figures:
    """Nothing, if a peer cannot load the tokenizer."""
    command = [python, Path(__file__).with_name("engines.py"), engine, *paths]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode and engine not in PEERS:
        raise RuntimeError(f"{engine} failed: {result.stderr}")
    return {} if result.returncode else json.loads(result.stdout)


def run(data: Path, pythons: Mapping[str, Path], rounds: int, models: list[str]) -> Figures:
    figures: Figures = {}
    with tempfile.TemporaryDirectory() as scratch:
        corpora = {name: first_bytes(servers.documents(data, name)) for name in CORPORA}
        for name, texts in corpora.items():
            Path(scratch, name).write_text(json.dumps(texts))
        for model in models:
            source = source_of(data, model)
            if not source.exists():
                print(f"{model} is left out: there is no {source}")
                continue
            with servers.compiled(source) as compiled:
                files = dict.fromkeys([REFERENCE, *PEERS], source) | {"tokmap": compiled}
                figures[model] = {
                    "open": _open(pythons, files, 2 * rounds + 1),
                    "bytes": compiled.stat().st_size,
                }
                for name, texts in corpora.items():
                    inputs = Path(scratch, name), Path(scratch, f"{model}-{name}.ids")
                    figures[model][name] = _cell(pythons, files, inputs, megabytes(texts), rounds)
            print(model, *(f"{ratio(figures[model][name]['encode']):.2f}x" for name in CORPORA), flush=True)
    _print(figures)
    return figures


def fastest_peer(speeds: dict[str, float]) -> str:
    return max(speeds.keys() - {"tokmap"}, key=speeds.__getitem__)


def ratio(speeds: dict[str, float]) -> float:
    return speeds["tokmap"] / speeds[fastest_peer(speeds)]


def _open(pythons: Mapping[str, Path], files: Mapping[str, Path], rounds: int) -> dict[str, float]:
    runs = [
        {engine: measure(pythons[engine], engine, files[engine]) for engine in (REFERENCE, "tokmap")}
        for _ in range(rounds)
    ]
    if any(each["tokmap"]["first"] != each[REFERENCE]["first"] for each in runs):
        raise RuntimeError("tokmap's first ids differ from the reference's")
    return {engine: statistics.median(each[engine]["open"] for each in runs) for engine in runs[0]}


def _cell(
    pythons: Mapping[str, Path],
    files: Mapping[str, Path],
    inputs: tuple[Path, Path],
    size: float,
    rounds: int,
) -> Figures:
    """Median MB/s of each engine whose results are the reference's."""
    expected = measure(pythons[REFERENCE], REFERENCE, files[REFERENCE], *inputs)
    speeds = {task: {REFERENCE: [size / expected[task]]} for task in ("encode", "decode")}
    engines = ["tokmap", *PEERS]
    for _ in range(rounds):
        for engine in engines:
            result = measure(pythons[engine], engine, files[engine], *inputs)
            for task, digest in (("encode", "ids"), ("decode", "text")):
                if result.get(digest) == expected[digest]:
                    speeds[task].setdefault(engine, []).append(size / result[task])
                elif engine == "tokmap":
                    raise RuntimeError(f"tokmap's {digest} differ from the reference's")
        best = {
            task: max(max(runs) for engine, runs in each.items() if engine != "tokmap")
            for task, each in speeds.items()
        }
        engines = [
            engine
            for engine in engines
            if engine == "tokmap"
            or any(max(speeds[task].get(engine, [0])) * _HOPELESS > best[task] for task in speeds)
        ]
    return {
        task: {engine: statistics.median(runs) for engine, runs in each.items()}
        for task, each in speeds.items()
    }


def _print(figures: Figures) -> None:
    def cell(speeds: dict[str, float]) -> str:
        return f"{speeds['tokmap']:.0f}, {ratio(speeds):.2f}x {fastest_peer(speeds)}"

    for task in ("encode", "decode"):
        rows = [[model, *(cell(each[name][task]) for name in CORPORA)] for model, each in figures.items()]
        print_table([f"MB/s, {task}", *map(str.capitalize, CORPORA)], rows)
        rows = []
        for family, members in FAMILIES.items():
            if ratios := [ratio(figures[m][name][task]) for m in members if m in figures for name in CORPORA]:
                rows.append([family, f"{statistics.geometric_mean(ratios):.2f}x", f"{min(ratios):.2f}x"])
        print_table(["Tokenizers", "Geometric mean", "Worst cell"], rows)
    rows = []
    for model, each in figures.items():
        ours, theirs = each["open"]["tokmap"] * 1e3, each["open"][REFERENCE] * 1e3
        rows.append(
            [model, f"{each['bytes'] / 1e6:.1f}", f"{ours:.2f}", f"{theirs:.0f}", f"{theirs / ours:.0f}x"]
        )
    print_table(["Opening", "File, MB", "tokmap, ms", f"{REFERENCE}, ms", "Ratio"], rows)
