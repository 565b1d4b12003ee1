"""Bytes to text and JSON, and JSON to checked values, with errors that name the place."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, TypeVar

import msgspec
import orjson
from msgspec import Meta

from tokmap.errors import SourceError, UnsupportedError
from tokmap.spec import MAX_MERGES

T = TypeVar("T")
U32 = Annotated[int, Meta(ge=0, lt=2**32)]


@contextmanager
def reading(place: str | None) -> Iterator[None]:
    """Puts `place` before the message of any refusal raised inside."""
    try:
        yield
    except (SourceError, UnsupportedError) as error:
        if place is None:
            raise
        raise type(error)(f"{place}: {error}") from error.__cause__


def show(value: object) -> str:
    """A value from a file, made safe and short enough for a one-line message."""
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def text(data: bytes, *, keep_mark: bool = False) -> str:
    try:
        return data.decode("utf-8" if keep_mark else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise SourceError(f"is not UTF-8 text (byte {error.start}); save it as UTF-8") from error


def lines(data: bytes) -> list[str]:
    """Cuts at LF and CRLF, or in a file with neither at CR. A token may hold any other line separator."""
    ending = "\n" if b"\n" in data else "\r"
    if data.count(ending.encode()) > MAX_MERGES:
        raise UnsupportedError(f"has more than {MAX_MERGES:,} lines")
    found = text(data).replace("\r\n", "\n").split(ending)
    return found if found[-1] else found[:-1]


def strict_json(data: bytes) -> Any:
    try:
        return orjson.loads(text(data))
    except orjson.JSONDecodeError as error:
        raise SourceError(f"is not valid JSON: {error}") from error


def config_json(data: bytes) -> dict[str, Any]:
    """A config as Python's json writes it, made storable: NaN becomes null and a huge integer a float."""
    try:
        value = json.loads(text(data), parse_int=lambda digits: (int if len(digits) < 19 else float)(digits))
        value = orjson.loads(orjson.dumps(value))
    except (ValueError, RecursionError, orjson.JSONEncodeError) as error:
        raise SourceError(f"is not valid JSON: {error}") from error
    if not isinstance(value, dict):
        raise SourceError("is not a JSON object")
    return value


def usable_length(length: object) -> int | None:
    """Configs spell "no limit" as 1e30, as 0 and as -1. Some quote the number."""
    if isinstance(length, str) and re.fullmatch(r"[0-9]{1,10}", length):
        length = int(length)
    if isinstance(length, int | float) and not isinstance(length, bool) and 1 <= length < 2**32:
        return int(length)
    return None


def checked(kind: type[T] | Any, value: object, place: str) -> T:
    """`value` as a `kind`, with no coercion."""
    try:
        result: T = msgspec.json.decode(orjson.dumps(value), type=kind)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        if missing := re.fullmatch(r"Object missing required field `(\w+)`", problem):
            problem, path = "Field required", f"{path}.{missing[1]}"
        path = re.sub(r"\.(\w+)", r"['\1']", path.replace("`", ""))
        raise SourceError(f"{place}{path}: {problem[:200]}") from error
    except orjson.JSONEncodeError as error:
        raise SourceError(f"{place}: {error}") from error
    return result
