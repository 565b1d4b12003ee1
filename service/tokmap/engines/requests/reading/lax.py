"""Reads a body as leniently as the engines do: with Python's own JSON parser, then by pydantic's lax rules.

Both are only tried on a body that the strict parser has refused.
"""

import functools
import json
import re
from collections.abc import Callable
from typing import Annotated, Any, TypeVar, get_args, get_origin

import msgspec

from tokmap.chat.checks import as_flag
from tokmap.engines.requests.errors import Malformed
from tokmap.engines.requests.reading import bodies

T = TypeVar("T", bound=msgspec.Struct)
# Is told how many bytes of JSON are about to be parsed.
Expect = Callable[[int], None]

_WHOLE_NUMBER = re.compile(r"([+-]?[0-9](?:_?[0-9]){0,99})(?:\.0+)?")


def parse(body: bytes, schema: type[T], expect: Expect) -> T:
    expect(len(body))
    try:
        return bodies.parse(body, schema)
    except Malformed as refusal:
        expect(len(body))
        try:
            given = msgspec.structs.asdict(bodies.parse(body, _untyped(schema)))
        except Malformed:
            given = _as_python_reads(body, schema.__struct_fields__, refusal, expect)
    fields = {name: value for name, value in given.items() if value is not msgspec.UNSET}
    fields |= {name: coerce(fields[name]) for name, coerce in _coercions(schema).items() if name in fields}
    return bodies.convert(fields, schema)


def given_fields(body: bytes, names: tuple[str, ...], expect: Expect) -> set[str]:
    """Those of the names that the body has, and not as null. No value is built."""
    try:
        return set(bodies.spellings(body, names))
    except Malformed as refusal:
        fields = _as_python_reads(body, names, refusal, expect)
        return {name for name, value in fields.items() if value is not None}


@functools.cache
def _untyped(schema: type[T]) -> type[msgspec.Struct]:
    return msgspec.defstruct("Untyped", [(name, Any, msgspec.UNSET) for name in schema.__struct_fields__])


def _as_python_reads(
    body: bytes, names: tuple[str, ...], refusal: Malformed, expect: Expect
) -> dict[str, Any]:
    """It takes NaN, Infinity and lone surrogates. Those are refused only in a field that is read."""
    expect(2 * len(body))
    try:
        document = json.loads(body)
        fields = {name: document[name] for name in names if name in document.keys()}  # noqa: SIM118
        json.dumps(fields, ensure_ascii=False).encode()
    except (ValueError, AttributeError):
        raise refusal from None
    return fields


@functools.cache
def _coercions(schema: type[msgspec.Struct]) -> dict[str, Callable[[Any], Any]]:
    return {
        field.name: coerce for field in msgspec.structs.fields(schema) if (coerce := _coercion(field.type))
    }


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
