"""Tells what a file holds. Whatever is not text, JSON Lines or a table is refused by name."""

import contextlib
import io
import itertools
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokmap.corpora import streams
from tokmap.errors import InputError

USUAL_FIELD = "text"
PARQUET, ARROW_FILE, ARROW_STREAM = _TABLES = b"PAR1\x15", b"ARROW1\0\0", b"\xff\xff\xff\xff"

# As in c.jsonl-00000-of-00004.
_SHARD = r"([-._][0-9][-\w]*)?$"
_JSON_LINES_NAME = re.compile(rf"\.(jsonl|ndjson){_SHARD}")
_JSON_NAME = re.compile(rf"\.json{_SHARD}")
_TABLE_NAME = re.compile(rf"\.(parquet|arrow|feather){_SHARD}")

_UNPACK = "unpack it first"
_NEVER_READ = {
    rb"\xff\xfe|\xfe\xff": "UTF-16; save it as UTF-8",
    rb".{257}ustar(\x00|  \x00)": f"a tar archive; {_UNPACK}",
    rb"PK\x03\x04": f"a zip archive; {_UNPACK}",
    rb"\xfd7zXZ\0|BZh[1-9]1AY&SY|7z\xbc\xaf|\x04\x22\x4d\x18|Rar!\x1a": f"neither gzip nor zstd; {_UNPACK}",
    rb"\x1f\x8b|\x28\xb5\x2f\xfd": f"compressed twice; {_UNPACK}",
    b"|".join(map(re.escape, _TABLES)): f"a table inside a compressed file; {_UNPACK}",
    rb"%PDF-[12]\.[0-9]\s+%": "a PDF; extract its text first",
}
_POINTERS = {
    rb"version https://git-lfs\.github\.com/spec/v1\s+oid ": "a Git LFS pointer; run `git lfs pull`",
    rb"(\.\./)*(\.git)?/annex/objects/\S+\s*\Z": "a git-annex pointer; run `git annex get`",
}
_JSON_DOCUMENT = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*\{\s*"|\{[ \t\r]*\n\s*"|\[[ \t\r]*\n\s*")')
_OR_PLAIN = "or pass --plain to read it as plain text"
_SAMPLED_LINES = 10


@dataclass(frozen=True)
class Reading:
    """What the caller says of how files are to be read."""

    # The field of JSON Lines, or the column of a table.
    field: str | None = None
    # Whether files are plain text, whatever they look like.
    plain: bool = False
    # Whether a document of plain text is a file, and not a line.
    whole_files: bool = False
    keeps_endings: bool = False
    # Whether plain text stays exactly as it is. In a corpus CRLF becomes LF, and blank documents are dropped.
    verbatim: bool = False

    @property
    def is_corpus_of_lines(self) -> bool:
        return not self.whole_files and not self.verbatim

    @property
    def text_field(self) -> str:
        return USUAL_FIELD if self.field is None else self.field


def bare_name(name: str) -> str:
    """In lower case, and without the folder or a compressor's suffix."""
    return streams.PACKED_SUFFIX.sub("", Path(name).name.lower())


def is_named_as_records(name: str, reading: Reading) -> bool:
    """Records are the lines of JSON Lines and the rows of a table. Only in a corpus does .json mean them."""
    names = [_JSON_LINES_NAME, _TABLE_NAME, *([] if reading.verbatim else [_JSON_NAME])]
    return not reading.plain and any(pattern.search(bare_name(name)) for pattern in names)


def table_format(first: bytes) -> bytes | None:
    return next((magic for magic in _TABLES if first.startswith(magic)), None)


def check_content(name: str, stored: bytes, first: bytes, reading: Reading) -> None:
    """Takes the first chunk as it is stored, and the first once unpacked."""
    for pattern, kind in (_NEVER_READ | ({} if reading.plain else _POINTERS)).items():
        if re.match(pattern, first, re.DOTALL):
            raise InputError(f"{streams.label(name)} is {kind}")
    if reading.plain:
        return
    lacks_packing = streams.PACKED_SUFFIX.search(name) and not streams.is_packed(stored)
    if lacks_packing or _TABLE_NAME.search(bare_name(name)):
        problem = "is cut short" if len(first) < len(ARROW_FILE) else "is not in the format of its name"
        raise InputError(f"{name} {problem}")
    if first.count(0, 0, 4096) > max(min(len(first), 4096) // 8, 3):
        raise InputError(f"{streams.label(name)} is binary data, or UTF-16; save it as UTF-8 text")


def is_json_lines(name: str, start: bytes, reading: Reading) -> bool:
    """`start` is the file's first lines. Raises where only the caller can say how they are meant."""
    if reading.plain:
        return False
    shown, sample = streams.label(name), _sample(start)
    is_stated = reading.field is not None or is_named_as_records(name, reading)
    if is_stated or reading.is_corpus_of_lines:
        if b"\n" not in start and b"\r" in start.strip():
            raise InputError(f"{shown} ends its lines with CR alone; save it with LF or CRLF, {_OR_PLAIN}")
        if _JSON_DOCUMENT.match(start):
            raise InputError(f"{shown} is JSON, but not JSON Lines; put each record on a line, {_OR_PLAIN}")
    if is_stated:
        return True
    # A text that is taken whole may well be one JSON object.
    objects = sum(record is not None for record in sample)
    if 2 * objects > len(sample) and (objects > 1 or reading.is_corpus_of_lines):
        raise InputError(f"{shown} looks like JSON Lines; name its text's field with --field, {_OR_PLAIN}")
    if reading.is_corpus_of_lines and bare_name(name).endswith((".csv", ".tsv")):
        raise InputError(f"{shown} is a table of text; save it as Parquet or JSON Lines, {_OR_PLAIN}")
    return False


def holds_chats(start: bytes, field: str) -> bool:
    """Whether the field of these lines of JSON is more often a list than a string."""
    kinds = [type(record.get(field)) for record in _sample(start) if record]
    return kinds.count(list) > kinds.count(str)


def _sample(start: bytes) -> list[dict[str, Any] | None]:
    """For each of the first lines that are not blank, its JSON object if it is one."""
    lines = (line.removeprefix(b"\xef\xbb\xbf").strip() for line in io.BytesIO(start))
    return [*map(_object, itertools.islice(filter(None, lines), _SAMPLED_LINES))]


def _object(line: bytes) -> dict[str, Any] | None:
    if line.startswith(b"{"):
        with contextlib.suppress(ValueError, RecursionError):
            return dict(json.loads(line.decode(errors="replace")))
    return None
