"""The bytes of a corpus's files, unpacked and cut into blocks of whole lines."""

import contextlib
import itertools
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from tokmap.errors import InputError

STANDARD_INPUT = "-"
BLOCK_BYTES = 1 << 20
LONGEST_DOCUMENT = 1 << 30
# A decompressor unpacks all that it is given, so it is given little at a time.
_PACKED_BYTES = 1 << 12
_GZIP = (b"\x1f\x8b",)
# The second is the skippable frame that pzstd begins with.
_ZSTD = b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"
PACKED_SUFFIX = re.compile(r"\.(gz|zstd?)$", re.IGNORECASE)

# Bytes that end with a whole line, in parts, which spares joining them here.
Parts = list[memoryview]


def label(name: str) -> str:
    return "standard input" if name == STANDARD_INPUT else name


def stored(name: str) -> Iterator[bytes]:
    """At least one chunk, even of an empty file."""
    with (
        contextlib.nullcontext(sys.stdin.buffer) if name == STANDARD_INPUT else Path(name).open("rb") as file
    ):
        # Another read after a short one would make a terminal wait for a second end of input.
        while len(chunk := file.read(BLOCK_BYTES)) == BLOCK_BYTES:
            yield chunk
        yield chunk


def peek(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """The first chunk, and all of them."""
    first = next(chunks)
    return first, itertools.chain([first], chunks)


def unpacked(name: str, chunks: Iterator[bytes]) -> Iterator[bytes]:
    """The content says whether a file is compressed, whatever its name."""
    first, chunks = peek(chunks)
    if first.startswith(_GZIP):
        return _unpacked(name, chunks, lambda: zlib.decompressobj(zlib.MAX_WBITS | 16), zlib.error)
    if first.startswith(_ZSTD):
        import zstandard

        unpacker = zstandard.ZstdDecompressor(max_window_size=1 << 31)
        return _unpacked(name, chunks, unpacker.decompressobj, zstandard.ZstdError)
    return chunks


def is_packed(first: bytes) -> bool:
    return first.startswith(_GZIP + _ZSTD)


def whole_lines(name: str, chunks: Iterable[bytes]) -> Iterator[Parts]:
    parts: Parts = []
    for chunk in chunks:
        if end := chunk.rfind(b"\n") + 1:
            yield [*parts, memoryview(chunk)[:end]]
            parts = []
        parts.append(memoryview(chunk)[end:])
        if sum(map(len, parts)) > LONGEST_DOCUMENT:
            raise InputError(f"{label(name)} has a line of more than 1 GiB")
    if any(parts):
        yield parts


def whole_file(name: str, blocks: Iterable[Parts]) -> Parts:
    parts, size = [], 0
    for block in blocks:
        parts += block
        size += sum(map(len, block))
        if size > LONGEST_DOCUMENT:
            raise InputError(f"{label(name)} has more than 1 GiB, too much for one document")
    return parts


def _unpacked(
    name: str, chunks: Iterable[bytes], start: Callable[[], Any], failure: type[Exception]
) -> Iterator[bytes]:
    """Reads any number of members or frames. zstandard's own reader would not notice a file cut short."""
    unpacker, parts, size = start(), [], 0
    for chunk in chunks:
        for at in range(0, len(chunk), _PACKED_BYTES):
            packed = chunk[at : at + _PACKED_BYTES]
            while packed:
                unpacker = start() if unpacker.eof else unpacker
                try:
                    parts.append(unpacker.decompress(packed))
                except failure as error:
                    raise InputError(f"{label(name)} is damaged: {error}") from error
                size += len(parts[-1])
                packed = unpacker.unused_data if unpacker.eof else b""
            if size >= BLOCK_BYTES:
                joined, parts, size = b"".join(parts), [], 0
                yield from (
                    joined[at : at + 2 * BLOCK_BYTES] for at in range(0, len(joined), 2 * BLOCK_BYTES)
                )
    if not unpacker.eof:
        raise InputError(f"{label(name)} is cut short")
    yield b"".join(parts)
