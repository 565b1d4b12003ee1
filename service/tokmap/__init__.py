"""Compile a tokenizer once, then memory-map it. Only the names in `__all__` are public."""

import os
from collections.abc import Callable, Mapping

from tokmap.errors import FileError, InputError, SourceError, TokmapError, UnsupportedError
from tokmap.runtime.encoding import Encoding
from tokmap.runtime.stream import DecodeStream
from tokmap.tokenizer import Tokenizer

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
