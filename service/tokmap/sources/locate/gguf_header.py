"""Finds the keys at the start of a GGUF file, and reads no further than they go."""

import struct
from collections.abc import Callable
from typing import NamedTuple

from tokmap.errors import SourceError, UnsupportedError

MAGIC = b"GGUF"
STRING, ARRAY = 8, 9
# The other types, as `struct` spells them.
NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
# Gemma 4's header has 16 MB, 800,000 strings and under a hundred keys.
_MAX_BYTES, _MAX_STRINGS, _MAX_KEYS = 128 * 2**20, 2**22, 2**16
_READ = 4 * 2**20
_LENGTH = struct.Struct("<Q")


class Entry(NamedTuple):
    kind: int
    start: int
    # None for a single value.
    length: int | None


class Header:
    def __init__(self, read: Callable[[int], bytes]) -> None:
        """`read(n)` gives the file's next bytes, and none at its end."""
        self.data = bytearray()
        self.entries: dict[str, Entry] = {}
        self._read, self._at, self._strings = read, 0, 0
        _, version = self._take("II")
        if not self.data.startswith(MAGIC):
            raise SourceError(f"is not a GGUF file; it starts with {bytes(self.data[:40])!r}")
        if version not in (2, 3):
            which = "is big-endian" if version in (2 << 24, 3 << 24) else f"has version {version}"
            raise UnsupportedError(
                f"is a GGUF file that {which}; tokmap reads little-endian versions 2 and 3"
            )
        _, count = self._take("QQ")
        if count > _MAX_KEYS:
            raise damaged(f"it claims {count:,} keys")
        for _ in range(count):
            self._add_entry()
        del self.data[self._at :]

    def strings(self, entry: Entry) -> list[bytes]:
        data, at, found = bytes(self.data), entry.start, []
        for _ in range(1 if entry.length is None else entry.length):
            start = at + 8
            at = start + _LENGTH.unpack_from(data, at)[0]
            found.append(data[start:at])
        return found

    def _add_entry(self) -> None:
        start = self._at + 8
        self._skip_strings(1)
        key = self.data[start : self._at].decode(errors="replace")
        (kind,) = self._take("I")
        kind, length = self._take("IQ") if kind == ARRAY else (kind, None)
        if key in self.entries:
            raise damaged(f"it has the key {key[:80]!r} twice")
        self.entries[key] = Entry(kind, self._at, length)
        count = 1 if length is None else length
        if kind == STRING:
            self._skip_strings(count)
        elif kind in NUMBERS:
            self._reach(self._at + count * struct.calcsize(NUMBERS[kind]))
        else:
            raise damaged(f"the key {key[:80]!r} has the type {kind}")

    def _skip_strings(self, count: int) -> None:
        self._strings += count
        if self._strings > _MAX_STRINGS:
            raise damaged(f"it claims more than {_MAX_STRINGS:,} strings")
        data, at, size, length_at = self.data, self._at, len(self.data), _LENGTH.unpack_from
        for _ in range(count):
            if at + 8 > size:
                self._reach(at + 8)
                size = len(data)
            at += 8 + length_at(data, at)[0]
        self._reach(at)

    def _take(self, layout: str) -> tuple[int, ...]:
        start = self._at
        self._reach(start + struct.calcsize("<" + layout))
        return struct.unpack_from("<" + layout, self.data, start)

    def _reach(self, end: int) -> None:
        if end > _MAX_BYTES:
            raise damaged(f"its header claims more than {_MAX_BYTES >> 20} MiB")
        while len(self.data) < end:
            more = self._read(_READ)
            if not more:
                raise SourceError(
                    f"is a truncated GGUF file: it ends in its header, at byte {len(self.data):,}"
                )
            self.data += more
        self._at = end


def damaged(cause: str) -> SourceError:
    return SourceError(f"is a damaged GGUF file: {cause}")
