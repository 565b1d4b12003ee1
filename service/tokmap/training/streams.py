"""The bytes of a corpus's files, unpacked and cut into blocks of whole lines."""

import codecs
import contextlib
import itertools
import os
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
_GZIP = b"\x1f\x8b"
# The second is the skippable frame that pzstd begins with.
_ZSTD = b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"
_UNREAD = {
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "UTF-16; save it as UTF-8",
    (b"PAR1\x15",): "Parquet; save it as JSON Lines",
    (b"PK\x03\x04", b"\xfd7zXZ\0", b"BZh91AY&SY"): "neither gzip nor zstd; unpack it first",
}


def label(name: str) -> str:
    return "standard input" if name == STANDARD_INPUT else name


def list_files(names: Iterable[str]) -> Iterator[str]:
    """A folder stands for the files under it that are not hidden, in order of name."""
    for name in names:
        if name != STANDARD_INPUT and Path(name).is_dir():
            shown = sorted(entry for entry in os.listdir(name) if not entry.startswith("."))  # noqa: PTH208
            yield from list_files(os.fspath(Path(name, entry)) for entry in shown)
        else:
            yield name


def total_size(names: list[str]) -> int | None:
    """None if any is a stream."""
    if STANDARD_INPUT in names or not all(Path(name).is_file() for name in names):
        return None
    return sum(Path(name).stat().st_size for name in names)


def read(name: str, advance: Callable[[int], object]) -> Iterator[bytes]:
    """`advance` is told of the bytes as they are stored."""
    stored = _stored(name, advance)
    first = next(stored, b"")
    chunks: Iterator[bytes] = itertools.chain([first], stored)
    if first.startswith(_GZIP):
        chunks = _unpacked(name, chunks, lambda: zlib.decompressobj(zlib.MAX_WBITS | 16), zlib.error)
    elif first.startswith(_ZSTD):
        import zstandard

        unpacker = zstandard.ZstdDecompressor(max_window_size=1 << 31)
        chunks = _unpacked(name, chunks, unpacker.decompressobj, zstandard.ZstdError)
    first = next(chunks, b"")
    for marks, kind in _UNREAD.items():
        if first.startswith(marks):
            raise InputError(f"{label(name)} is {kind}")
    yield first
    yield from chunks


def blocks(name: str, chunks: Iterable[bytes]) -> Iterator[list[memoryview]]:
    """Each block is a list of parts, which spares joining them here."""
    parts: list[memoryview] = []
    for chunk in chunks:
        if end := chunk.rfind(b"\n") + 1:
            yield [*parts, memoryview(chunk)[:end]]
            parts = []
        parts.append(memoryview(chunk)[end:])
        if sum(map(len, parts)) > LONGEST_DOCUMENT:
            raise InputError(f"{label(name)} has a line of more than 1 GiB")
    if any(parts):
        yield parts


def _stored(name: str, advance: Callable[[int], object]) -> Iterator[bytes]:
    with (
        contextlib.nullcontext(sys.stdin.buffer) if name == STANDARD_INPUT else Path(name).open("rb") as file
    ):
        while chunk := file.read(BLOCK_BYTES):
            advance(len(chunk))
            yield chunk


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
