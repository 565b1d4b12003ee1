"""Reads a body as leniently as vLLM does: with Python's own JSON parser, and then by pydantic's lax rules.

Both are only tried on a body that the strict parser has refused.
"""

import functools
import json
import re
from collections.abc import Callable
from typing import Annotated, Any, TypeVar, get_args, get_origin

import msgspec

from tokmap.chat.checks import as_flag
from tokmap.server.api import bodies, rates
from tokmap.server.api.call import Call
from tokmap.server.api.chats import check_unparsed
from tokmap.server.api.protocols.vllm import long_bodies
from tokmap.server.failure import Malformed

T = TypeVar("T", bound=msgspec.Struct)

_WHOLE_NUMBER = re.compile(r"([+-]?[0-9](?:_?[0-9]){0,99})(?:\.0+)?")


def parse(call: Call, schema: type[T], fields: dict[str, Any] | None = None) -> T:
    """`fields` are what `long_bodies.read` gave, if the caller has them already."""
    check_unparsed(call)
    fields = fields or long_bodies.read(call)
    request = (fields and long_bodies.convert(call, fields, schema)) or _parse(call, schema)
    if (salt := getattr(request, "cache_salt", None)) is not None:
        call.keep_apart(salt)
    return request


def _parse(call: Call, schema: type[T]) -> T:
    try:
        return call.parse(schema)
    except Malformed as refusal:
        loose, coercions = _loosened(schema)
        try:
            given = msgspec.structs.asdict(call.parse(loose))
        except Malformed:
            given = _as_python_reads(call, schema.__struct_fields__, refusal)
    fields = {name: value for name, value in given.items() if value is not msgspec.UNSET}
    fields.update({name: coerce(fields[name]) for name, coerce in coercions.items() if name in fields})
    return bodies.convert(fields, schema)


def given_fields(call: Call, names: tuple[str, ...]) -> set[str]:
    """Those of the names that the body has, and not as null. No value is built."""
    try:
        spelled = msgspec.structs.astuple(bodies.parse(call.body, _unread(names)))
    except Malformed as refusal:
        return {name for name, value in _as_python_reads(call, names, refusal).items() if value is not None}
    return {name for name, raw in zip(names, spelled, strict=True) if raw != _NULL}


_NULL = msgspec.Raw(b"null")


@functools.cache
def _unread(names: tuple[str, ...]) -> type[msgspec.Struct]:
    return msgspec.defstruct("Unread", [(name, msgspec.Raw, _NULL) for name in names])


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


@functools.cache
def _loosened(schema: type[T]) -> tuple[type[msgspec.Struct], dict[str, Callable[[Any], Any]]]:
    """The schema's fields without their types, and how the values of some are coerced."""
    fields = msgspec.structs.fields(schema)
    loose = msgspec.defstruct("Loose", [(field.name, Any, msgspec.UNSET) for field in fields])
    coercions = {field.name: _coercion(field.type) for field in fields}
    return loose, {name: coerce for name, coerce in coercions.items() if coerce}


def _coercion(annotation: Any) -> Callable[[Any], Any] | None:
    if get_origin(annotation) is Annotated:
        return _coercion(get_args(annotation)[0])
    if annotation in (bool, int):
        return as_flag if annotation is bool else _integer
    if get_origin(annotation) is dict:
        return None
    inner = next(filter(None, map(_coercion, get_args(annotation))), None)
    return _integers if inner and get_origin(annotation) is list else inner


def _integer(value: Any) -> Any:
    if isinstance(value, str) and (number := _WHOLE_NUMBER.fullmatch(value.strip())):
        return int(number[1])
    return (
        int(value) if isinstance(value, bool) or (isinstance(value, float) and value.is_integer()) else value
    )


def _integers(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    return [_integers(item) if isinstance(item, list) else _integer(item) for item in value]
