"""The spellings of a number or a flag that pydantic's lax rules take, and so the engines do."""

import functools
import re
from collections.abc import Callable
from typing import Annotated, Any, get_args, get_origin

import msgspec

from tokmap.chat.checks import as_flag

_WHOLE_NUMBER = re.compile(r"([+-]?[0-9](?:_?[0-9]){0,99})(?:\.0+)?")


def coerced(schema: type[msgspec.Struct], fields: dict[str, Any]) -> dict[str, Any]:
    """The fields, with each number and flag as the schema has it, if it can be taken for one."""
    return fields | {
        name: coerce(fields[name]) for name, coerce in _coercions(schema).items() if name in fields
    }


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
