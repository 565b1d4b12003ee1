"""Reads a body's long lists of ids into arrays. As Python's integers they would take ten times the memory."""

import functools
import re
from typing import Any, TypeVar

import msgspec
import numpy as np

from tokmap.engines.requests.reading.bodies import parse
from tokmap.spec import Ids

_Request = TypeVar("_Request", bound=msgspec.Struct)

SLICE_BYTES = 1 << 16
_COMMA = re.compile(b",")
_read_integers = msgspec.json.Decoder(list[int]).decode


def read(body: bytes, schema: type[_Request], field: str, nested: bool) -> _Request | None:
    """With an array as its `field`, or if `nested` a list of arrays. None if those are not all ids."""
    request: _Request = parse(body, _with_raw(schema, field, nested))
    raw = getattr(request, field)
    try:
        setattr(request, field, [*map(_array, raw)] if nested else _array(raw))
    except (msgspec.DecodeError, OverflowError, ValueError):
        return None
    return request


@functools.cache
def _with_raw(schema: type[msgspec.Struct], field: str, nested: bool) -> Any:
    raw = list[msgspec.Raw] if nested else msgspec.Raw
    return msgspec.defstruct(schema.__name__, [(field, raw)], bases=(schema,), kw_only=True)


def _array(raw: msgspec.Raw) -> Ids:
    view = memoryview(raw)
    if view[0] != ord("["):
        raise ValueError
    # Pages that no id reaches are never touched.
    ids = np.empty(len(view) // 2, np.uint32)
    start, count = 1, 0
    while start < len(view):
        comma = _COMMA.search(view, start + SLICE_BYTES)
        stop = comma.start() if comma else len(view) - 1
        some = np.array(_read_integers(b"".join((b"[", view[start:stop], b"]"))), np.int64)
        if (some >> 31).any():
            raise ValueError
        ids[count : count + len(some)] = some
        start, count = stop + 1, count + len(some)
    ids.resize(count, refcheck=False)
    return ids
