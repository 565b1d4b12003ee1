"""A faster way to read the body of a long chat, which is mostly long strings and the same tools as last time.

Whatever is unusual or wrong gets None, and is left to the general parser.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from tokmap._kernels import read_json_object
from tokmap.engines.requests import kept_tools
from tokmap.engines.requests.reading.lax import Expect

T = TypeVar("T", bound=msgspec.Struct)

# The reader copies the body and builds every field, where the general parser passes over unknown ones.
LONGEST_BODY = 4 << 20
# The reader gives up on a body with more values than one in this many bytes, which bounds its cost.
_BYTES_PER_VALUE = 32


def read(body: bytes) -> dict[str, Any] | None:
    """The body's fields, of which a list of `tools` is still bytes."""
    return read_json_object(body, len(body) // _BYTES_PER_VALUE, "tools")


def convert(
    fields: dict[str, Any], schema: type[T], expect: Expect, keep_apart: Callable[[object], None]
) -> T | None:
    """`keep_apart` gets the request's `cache_salt`, before any tools are looked up."""
    spelled, kind = fields.get("tools"), _type_of_tools(schema)
    try:
        if type(spelled) is not bytes:
            return msgspec.convert(fields, schema)
        if kind is None:
            return None
        request: Any = msgspec.convert(fields | {"tools": None}, schema)
        keep_apart(getattr(request, "cache_salt", None))
        request.tools = kept_tools.read(spelled, kind, expect)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
    return request  # type: ignore[no-any-return]


@functools.cache
def _type_of_tools(schema: type[T]) -> Any:
    return next((field.type for field in msgspec.structs.fields(schema) if field.name == "tools"), None)
