"""Training from start to end: checks the arguments, reads the source, learns, and saves."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from tokmap import _kernels, loading
from tokmap.corpora.corpus import Corpus, Texts, each_text
from tokmap.errors import InputError
from tokmap.outputs import Input
from tokmap.runtime.arguments import integer, items, string
from tokmap.runtime.model import CompiledModel
from tokmap.runtime.threads import allowed_cpus
from tokmap.sources import reader
from tokmap.sources.locate.paths import files_read
from tokmap.spec import MAX_IDS, Spec
from tokmap.training import extension, fresh, saving, tokenizer_file
from tokmap.training.held_out import hold_out
from tokmap.training.merging import MergeRules
from tokmap.training.words import open_kernels

Source = str | os.PathLike[str]


class Trained(NamedTuple):
    vocab_size: int
    # Of an extension: the held-out text's size, and its tokens per byte. None if no text could be spared.
    held_out_bytes: int | None = None
    tokens_per_byte_before: float | None = None
    tokens_per_byte_after: float | None = None


def train(
    corpus: Corpus,
    output: Source,
    *,
    vocab_size: int,
    like: Source | None = None,
    extend: Source | None = None,
    revision: str | None = None,
    min_frequency: int = 0,
    max_token_length: int | None = None,
    limit_alphabet: int | None = None,
    special_tokens: Iterable[str] = (),
    within_words: bool = False,
    held_out: Corpus | None = None,
    workers: int | None = None,
    grown: Callable[[int], object] = int,
    inputs: Iterable[Input] = (),
) -> Trained:
    """`inputs` are the corpus's files, which the output must not replace."""
    source = like if extend is None else extend
    if source is None or (like is not None and extend is not None):
        raise InputError("give either like or extend", "like")
    if extend is None and held_out is not None:
        raise InputError("held-out text is for an extension", "held_out")
    if extend is not None and limit_alphabet is not None:
        raise InputError(
            "an extension takes characters by their counts, and no limit on them", "limit_alphabet"
        )
    settings = MergeRules(
        _bounded(vocab_size, "vocab_size", 1, MAX_IDS),
        _bounded(min_frequency, "min_frequency", 0),
        None if max_token_length is None else _bounded(max_token_length, "max_token_length", 2),
        None if limit_alphabet is None else _bounded(limit_alphabet, "limit_alphabet", 1),
        [*map(_special_token, items(special_tokens, "special_tokens"))],
        within_words,
        allowed_cpus() if workers is None else _bounded(workers, "workers", 1),
        grown,
    )
    read = [*inputs, *files_read(source)]
    model = None
    if extend is not None or Path(source).suffix == ".tok":
        model = loading.load(source, revision=revision).model
    spec = tokenizer_file.portable(model.read_spec() if model else reader.read(source, revision=revision))
    saving.check(spec, output, read)
    if model is None or extend is None:
        spec = fresh.train(spec, corpus, settings)
        result = Trained(len(spec.vocab))
    else:
        spec, result = _extend(model, spec, corpus, held_out, settings)
    saving.save(spec, settings.special_tokens, output, read)
    return result


def _extend(
    model: CompiledModel, spec: Spec, corpus: Corpus, given: Corpus | None, settings: MergeRules
) -> tuple[Spec, Trained]:
    held = [] if given is None else list(each_text(given))
    if given is None:
        corpus = Texts(hold_out(each_text(corpus), held))
    spec = extension.train(model, spec, corpus, settings)
    if not (size := sum(len(text.encode()) for text in held)):
        return spec, Trained(len(spec.vocab))

    def rate(kernels: _kernels.Kernels) -> float:
        return sum(kernels.count(text, True) for text in held) / size

    return spec, Trained(len(spec.vocab), size, rate(model.kernels), rate(open_kernels(spec)[0]))


def _bounded(value: int, name: str, least: int, most: int | None = None) -> int:
    value = integer(value, name)
    if value < least or (most is not None and value > most):
        bounds = f"at least {least}" if most is None else f"from {least} to {most:,}"
        raise InputError(f"{name} must be {bounds}", name)
    return value


def _special_token(token: object) -> str:
    text = string(token, "special_tokens")
    if not text or any("\ud800" <= char <= "\udfff" for char in text):
        raise InputError(f"a special token must be text that is not empty, not {text!r}", "special_tokens")
    return text
