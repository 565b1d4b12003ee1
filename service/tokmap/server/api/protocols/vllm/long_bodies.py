"""A faster way to read the body of a long chat, which is mostly long strings and the same tools as last time.

Whatever is unusual or wrong gets None, and is left to the general parser.
"""

import functools
from typing import Any, NamedTuple, TypeVar

import msgspec
from xxhash import xxh3_64_intdigest

from tokmap._kernels import passage_tenant, read_json_object
from tokmap.engines.requests.kept_tools import KeptTools, derived
from tokmap.server.api import rates
from tokmap.server.api.call import Call
from tokmap.server.api.chats import SHORT_CHAT, count_tools

T = TypeVar("T", bound=msgspec.Struct)

# The reader copies the body and builds every field, where the general parser passes over unknown ones.
_LONGEST_BODY = 4 << 20
# The reader gives up on a body with more values than one in this many bytes, which bounds its cost.
_BYTES_PER_VALUE = 32
# For the lists of tools that a process keeps, and for each of their bytes and values.
_KEPT_MEMORY, _BYTE_MEMORY, _VALUE_MEMORY = 2 << 20, 6, 150


class _Kept(NamedTuple):
    spelled: bytes
    tools: KeptTools
    memory: int


# By tenant, type and hash; the least recently used first.
_kept: dict[tuple[bytes, Any, int], _Kept] = {}


def read(call: Call) -> dict[str, Any] | None:
    """The body's fields, of which a list of `tools` is still bytes."""
    if not SHORT_CHAT < (size := len(call.body)) <= _LONGEST_BODY:
        return None
    call.expect_each(size, rates.TEXT_BYTE)
    return read_json_object(call.body, size // _BYTES_PER_VALUE, "tools")


def convert(call: Call, fields: dict[str, Any], schema: type[T]) -> T | None:
    spelled, kind = fields.get("tools"), _type_of_tools(schema)
    try:
        if type(spelled) is not bytes:
            return msgspec.convert(fields, schema)
        if kind is None:
            return None
        request: Any = msgspec.convert(fields | {"tools": None}, schema)
        call.keep_apart(getattr(request, "cache_salt", None))
        request.tools = _tools(call, spelled, kind)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
    return request  # type: ignore[no-any-return]


def _tools(call: Call, spelled: bytes, kind: Any) -> list[Any]:
    tenant = passage_tenant.get()
    key = tenant or b"", kind, xxh3_64_intdigest(spelled)
    if (kept := _kept.pop(key, None)) and kept.spelled == spelled:
        _kept[key] = kept
        return kept.tools
    call.expect_each(len(spelled), rates.JSON_BYTE)
    parsed: list[Any] = msgspec.json.decode(spelled, type=kind)
    if tenant is None:
        return parsed
    tools = KeptTools(parsed)
    memory = len(spelled) * _BYTE_MEMORY + derived(tools, count_tools) * _VALUE_MEMORY
    if memory <= _KEPT_MEMORY:
        _kept[key] = _Kept(spelled, tools, memory + 1024)
        excess = sum(each.memory for each in _kept.values()) - _KEPT_MEMORY
        while excess > 0:
            excess -= _kept.pop(next(iter(_kept))).memory
    return tools


@functools.cache
def _type_of_tools(schema: type[T]) -> Any:
    return next((field.type for field in msgspec.structs.fields(schema) if field.name == "tools"), None)
