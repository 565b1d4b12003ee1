"""Reads a body as leniently as vLLM does: with Python's own JSON parser, and then by pydantic's lax rules.

Both are only tried on a body that the strict parser has refused.
"""

import functools
import json
from typing import Any, TypeVar

import msgspec

from tokmap.engines.requests.errors import Malformed
from tokmap.engines.requests.lax import coerced
from tokmap.runtime.costs import rates
from tokmap.server.api import bodies, limits
from tokmap.server.api.call import Call
from tokmap.server.api.protocols.vllm import long_bodies

T = TypeVar("T", bound=msgspec.Struct)


def parse(call: Call, schema: type[T], fields: dict[str, Any] | None = None) -> T:
    """`fields` are what `long_bodies.read` gave, if the caller has them already."""
    limits.check_unparsed_chat(call)
    fields = fields or long_bodies.read(call)
    request = (fields and long_bodies.convert(call, fields, schema)) or _parse(call, schema)
    if (salt := getattr(request, "cache_salt", None)) is not None:
        call.keep_apart(salt)
    return request


def _parse(call: Call, schema: type[T]) -> T:
    try:
        return call.parse(schema)
    except Malformed as refusal:
        try:
            given = msgspec.structs.asdict(call.parse(_untyped(schema)))
        except Malformed:
            given = _as_python_reads(call, schema.__struct_fields__, refusal)
    fields = {name: value for name, value in given.items() if value is not msgspec.UNSET}
    return bodies.convert(coerced(schema, fields), schema)


def given_fields(call: Call, names: tuple[str, ...]) -> set[str]:
    """Those of the names that the body has, and not as null. No value is built."""
    try:
        return set(bodies.spellings(call.body, names))
    except Malformed as refusal:
        return {name for name, value in _as_python_reads(call, names, refusal).items() if value is not None}


@functools.cache
def _untyped(schema: type[T]) -> type[msgspec.Struct]:
    return msgspec.defstruct("Untyped", [(name, Any, msgspec.UNSET) for name in schema.__struct_fields__])


def _as_python_reads(call: Call, names: tuple[str, ...], refusal: Malformed) -> dict[str, Any]:
    """It takes NaN, Infinity and lone surrogates. Those are refused only in a field that is read."""
    call.expect_each(2 * len(call.body), rates.JSON_BYTE)
    try:
        document = json.loads(call.body)
        fields = {name: document[name] for name in names if name in document.keys()}  # noqa: SIM118
        json.dumps(fields, ensure_ascii=False).encode()
    except (ValueError, AttributeError):
        raise refusal from None
    return fields
