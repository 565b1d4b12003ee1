"""Compile a tokenizer once, then memory-map it. Only the names in `__all__` are public."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from tokmap import loading
from tokmap.errors import FileError, InputError, SourceError, TokmapError, UnsupportedError
from tokmap.runtime.decoding.stream import DecodeStream
from tokmap.runtime.encoding import Encoding
from tokmap.runtime.jobs.chunks import Chunk
from tokmap.spec import CompileOptions
from tokmap.tokenizer import IdsOf, Tokenizer

if TYPE_CHECKING:
    from fastapi import FastAPI

    from tokmap.training.trainer import Trained

__all__ = [
    "Chunk",
    "DecodeStream",
    "Encoding",
    "FileError",
    "InputError",
    "SourceError",
    "Tokenizer",
    "TokmapError",
    "UnsupportedError",
    "compile",
    "create_app",
    "load",
    "train",
]


def compile(
    source: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    revision: str | None = None,
    pattern: str | None = None,
    special_tokens: Mapping[str, int] | None = None,
    config: str | os.PathLike[str] | None = None,
    max_length: int | None = None,
    progress: Callable[[str], None] | None = None,
) -> None:
    """Compiles a Hub id, a model folder or a file. `output` is replaced whole or not at all."""
    options = CompileOptions(max_length, pattern, special_tokens, config)
    loading.compile(source, output, revision, options, progress)


def load(
    source: str | os.PathLike[str],
    *,
    revision: str | None = None,
    pattern: str | None = None,
    special_tokens: Mapping[str, int] | None = None,
    config: str | os.PathLike[str] | None = None,
    max_length: int | None = None,
    cache: bool = True,
    ids_of: IdsOf = None,
) -> Tokenizer:
    """Opens any source, compiling it into tokmap's cache once. Takes `compile`'s and `open`'s options."""
    options = CompileOptions(max_length, pattern, special_tokens, config)
    return Tokenizer(loading.load(source, revision=revision, options=options, cache=cache).model, ids_of)


def create_app(
    sources: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | Mapping[str, Any] = (),
    **settings: Any,
) -> "FastAPI":
    """The service as an application for any ASGI server. The settings are the flags of `tokmap serve`.

    A source is `[NAME=]SOURCE`, as on the command line; a mapping gives sources by name.
    """
    from tokmap.server.http.application import Application
    from tokmap.server.http.host import Host

    if isinstance(sources, Mapping):
        sources = [f"{name}={os.fspath(source)}" for name, source in sources.items()]
    return Application(Host({"sources": sources, **settings}))


def train(
    texts: Iterable[str],
    output: str | os.PathLike[str],
    *,
    vocab_size: int,
    like: str | os.PathLike[str] | None = None,
    extend: str | os.PathLike[str] | None = None,
    revision: str | None = None,
    min_frequency: int = 0,
    max_token_length: int | None = None,
    limit_alphabet: int | None = None,
    special_tokens: Iterable[str] = (),
    within_words: bool = False,
    held_out: Iterable[str] | None = None,
    workers: int | None = None,
) -> "Trained":
    """Learns a vocabulary `like` a source's, or one that `extend`s it, and saves it.

    `output` is a folder (one that exists, or a name that ends in a slash), a .tok file or a tokenizer.json.
    Each of `texts` is a document. They are read once, and the options are the flags of `tokmap train`.
    """
    from tokmap.corpora.corpus import Texts
    from tokmap.training import trainer

    return trainer.train(
        Texts(texts),
        output,
        vocab_size=vocab_size,
        like=like,
        extend=extend,
        revision=revision,
        min_frequency=min_frequency,
        max_token_length=max_token_length,
        limit_alphabet=limit_alphabet,
        special_tokens=special_tokens,
        within_words=within_words,
        held_out=None if held_out is None else Texts(held_out),
        workers=workers,
    )
