"""Writes a long JSON reply a part at a time, so that it is never held in memory whole."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
import orjson
from numpy.typing import NDArray

from tokmap._kernels import ids_to_json
from tokmap.server.api.call import BINARY, Call, Reply
from tokmap.spec import Ids

_ITEMS_PER_PART = 1 << 14
_PART_BYTES = 256 << 10


def reply(call: Call, parts: Iterable[bytes], tokens: int) -> Reply:
    """Writes all but the last few parts, which are the reply's body."""
    held: list[bytes] = []
    size = 0
    for part in parts:
        held.append(part)
        size += len(part)
        if size >= _PART_BYTES:
            call.write(b"".join(held))
            held, size = [], 0
    return Reply(b"".join(held), tokens)


def ids_reply(call: Call, ids: Ids) -> Reply:
    if call.headers.wants_binary:
        return Reply(ids.astype("<u4", copy=False).tobytes(), len(ids), content_type=BINARY)
    return reply(call, of_result(ids), len(ids))


def of_result(ids: Ids, **fields: Iterable[bytes]) -> Iterable[bytes]:
    if not fields and len(ids) <= 4 * _ITEMS_PER_PART:
        return (ids_to_json(ids, b'{"ids":', b',"count":%d}' % len(ids)),)
    return of_object(ids=of_list(ids), count=of_value(len(ids)), **fields)


def of_value(value: object) -> Iterable[bytes]:
    return (msgspec.json.encode(value),)


def of_object(**fields: Iterable[bytes]) -> Iterator[bytes]:
    for index, (name, value) in enumerate(fields.items()):
        yield b'%b"%b":' % (b"," if index else b"{", name.encode())
        yield from value
    yield b"}"


def of_array(items: Iterable[Iterable[bytes]]) -> Iterator[bytes]:
    return itertools.chain([b"["], separated(items), [b"]"])


def of_list(items: Sequence[Any] | NDArray[Any]) -> Iterator[bytes]:
    yield b"["
    for start in range(0, len(items), _ITEMS_PER_PART):
        some = items[start : start + _ITEMS_PER_PART]
        if not isinstance(some, np.ndarray):
            written = msgspec.json.encode(some)
        elif some.ndim == 1 and some.dtype == np.uint32:
            written = ids_to_json(np.ascontiguousarray(some))
        else:
            written = orjson.dumps(np.ascontiguousarray(some), option=orjson.OPT_SERIALIZE_NUMPY)
        yield b"," * bool(start) + written[1:-1]
    yield b"]"


def of_string(texts: Iterable[str]) -> Iterator[bytes]:
    return itertools.chain([b'"'], (orjson.dumps(text)[1:-1] for text in texts), [b'"'])


def separated(items: Iterable[Iterable[bytes]]) -> Iterator[bytes]:
    for index, item in enumerate(items):
        if index:
            yield b","
        yield from item
