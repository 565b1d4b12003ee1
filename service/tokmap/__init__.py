"""Compile a tokenizer once, then memory-map it. Only the names in `__all__` are public."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from tokmap.errors import FileError, InputError, SourceError, TokmapError, UnsupportedError
from tokmap.runtime.encoding import Encoding
from tokmap.runtime.stream import DecodeStream
from tokmap.tokenizer import Tokenizer

if TYPE_CHECKING:
    from fastapi import FastAPI

__all__ = [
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
    from tokmap import compiler
    from tokmap.sources import reader

    if progress:
        progress(f"Reading {os.fspath(source)}")
    spec = reader.read(
        source,
        revision=revision,
        pattern=pattern,
        special_tokens=special_tokens,
        config=config,
        max_length=max_length,
    )
    compiler.write(spec, output, progress)


def create_app(
    sources: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | Mapping[str, Any] = (),
    **settings: Any,
) -> "FastAPI":
    """The service as an application for any ASGI server. The settings are the flags of `tokmap serve`.

    A source is `[NAME=]SOURCE`, as on the command line; a mapping gives sources by name.
    """
    from tokmap.server.http.application import Application
    from tokmap.server.http.hosts import OwnThread

    if isinstance(sources, Mapping):
        sources = [f"{name}={os.fspath(source)}" for name, source in sources.items()]
    return Application(OwnThread({"sources": sources, **settings}))
