"""Writes a long JSON reply a part at a time, so that it is never held in memory whole."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
import orjson
from numpy.typing import NDArray

from tokmap._kernels import ids_to_json
from tokmap.runtime.decoding.parts import decode_in_parts
from tokmap.runtime.model import CompiledModel
from tokmap.server.api.call import Call
from tokmap.spec import Ids

ITEMS_PER_PART = 1 << 14
_PART_BYTES = 256 << 10


def send(call: Call, parts: Iterable[bytes]) -> bytes:
    """Writes all but the last few parts, which it returns for the reply's body."""
    held: list[bytes] = []
    size = 0
    for part in parts:
        held.append(part)
        size += len(part)
        if size >= _PART_BYTES:
            call.write(b"".join(held))
            held, size = [], 0
    return b"".join(held)


def of_list(items: Sequence[Any] | NDArray[np.uint32]) -> Iterator[bytes]:
    yield b"["
    for start in range(0, len(items), ITEMS_PER_PART):
        some = items[start : start + ITEMS_PER_PART]
        if not isinstance(some, np.ndarray):
            written = msgspec.json.encode(some)
        else:
            written = orjson.dumps(np.ascontiguousarray(some), option=orjson.OPT_SERIALIZE_NUMPY)
        yield b"," * bool(start) + written[1:-1]
    yield b"]"


def of_ids(ids: Ids) -> Iterator[bytes]:
    yield b"["
    for start in range(0, len(ids), ITEMS_PER_PART):
        yield b"," * bool(start) + ids_to_json(ids[start : start + ITEMS_PER_PART])[1:-1]
    yield b"]"


def of_decoded(compiled: CompiledModel, ids: Ids) -> Iterator[bytes]:
    yield b'"'
    for text in decode_in_parts(compiled, ids, skip_special_tokens=False):
        yield orjson.dumps(text)[1:-1]
    yield b'"'


def separated(items: Iterable[Iterable[bytes]]) -> Iterator[bytes]:
    for index, item in enumerate(items):
        if index:
            yield b","
        yield from item
