"""Ids with their offsets, as a share of the speed of ids alone."""

import tempfile
from pathlib import Path

import huggingface_hub
import tokenizers

import tokmap

from . import library, parts, servers
from .library import Figures

MODELS = {"BERT": "google-bert/bert-base-uncased", "XLM-R": "FacebookAI/xlm-roberta-base"}
_CHECKED_TEXTS = 40


def run(data: Path, rounds: int) -> Figures:
    corpora = {name: library.first_bytes(servers.documents(data, name)) for name in library.CORPORA}
    figures: Figures = {}
    for model, name in MODELS.items():
        source = huggingface_hub.hf_hub_download(name, "tokenizer.json")
        with tempfile.TemporaryDirectory() as folder:
            compiled = Path(folder, "model.tok")
            tokmap.compile(source, compiled)
            _check(compiled, source, [text for texts in corpora.values() for text in texts[:_CHECKED_TEXTS]])
            setups = {"ids": ("tokmap", compiled), "with offsets": ("tokmap with offsets", compiled)}
            figures[model] = {name: parts.speeds(setups, texts, rounds) for name, texts in corpora.items()}
    rows = [[model, *map(_cell, each.values())] for model, each in figures.items()]
    library.print_table(["MB/s with offsets, of ids alone", *map(str.capitalize, corpora)], rows)
    return figures


def _check(compiled: Path, source: str, texts: list[str]) -> None:
    ours, reference = tokmap.Tokenizer.open(compiled), tokenizers.Tokenizer.from_file(source)
    for text, expected in zip(texts, reference.encode_batch(texts), strict=True):
        if [*map(tuple, ours.encode_full(text).offsets.tolist())] != expected.offsets:
            raise RuntimeError("tokmap's offsets differ from the reference's")


def _cell(speeds: dict[str, float]) -> str:
    return f"{speeds['with offsets']} of {speeds['ids']}, {speeds['with offsets'] / speeds['ids']:.0%}"
