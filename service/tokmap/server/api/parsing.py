"""The other ways than `Call.parse` to read a request's body, each with its cost."""

from typing import Any, TypeVar

import msgspec

from tokmap.engines.requests.reading import id_lists, lax, long_bodies
from tokmap.runtime.chats.steps import SHORT_CHAT
from tokmap.runtime.costs import rates
from tokmap.server.api import limits
from tokmap.server.api.call import Call

T = TypeVar("T", bound=msgspec.Struct)

_LONG_IDS_BYTES = 1 << 20


def as_engine(call: Call, schema: type[T], fields: dict[str, Any] | None = None) -> T:
    """For an engine's route. `fields` are what `read_long` gave, if the caller has them already."""
    limits.check_unparsed_chat(call)
    fields = fields or read_long(call)
    quickly = fields and long_bodies.convert(fields, schema, call.expect_json, call.keep_apart)
    request = quickly or lax.parse(call.body, schema, call.expect_json)
    if (salt := getattr(request, "cache_salt", None)) is not None:
        call.keep_apart(salt)
    return request


def read_long(call: Call) -> dict[str, Any] | None:
    if not SHORT_CHAT < len(call.body) <= long_bodies.LONGEST_BODY:
        return None
    call.expect_each(len(call.body), rates.TEXT_BYTE)
    return long_bodies.read(call.body)


def with_ids(call: Call, schema: type[T], field: str, *, nested: bool = False) -> T:
    """`field` may be an array, or if `nested` a list of arrays, in place of lists."""
    if (size := len(call.body)) > _LONG_IDS_BYTES:
        lists = call.settings.max_batch_size * rates.ITEM.memory // 2 * nested
        call.expect(size * rates.JSON_BYTE.seconds, 2 * size + lists + 32 * id_lists.SLICE_BYTES)
        if request := id_lists.read(call.body, schema, field, nested):
            return request
    return call.parse(schema)
