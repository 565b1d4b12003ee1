"""Type checks on the parts of a request, with errors that name the field."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from tokmap.errors import InputError

T = TypeVar("T")

_KIND_NAMES = {str: "a string", bool: "true or false", int: "an integer", dict: "an object"}
_SCALARS = frozenset({str, int, float, bool, type(None)})


def required(value: object, kind: type[T], param: str) -> T:
    # To isinstance, True is an integer.
    if not isinstance(value, kind) or (kind is int and isinstance(value, bool)):
        raise InputError(f"{param} must be {_KIND_NAMES[kind]}", param)
    return value


def optional(holder: Mapping[str, Any], key: str, kind: type[T], within: str = "") -> T | None:
    value = holder.get(key)
    return None if value is None else required(value, kind, within + key)


def flag(holder: Mapping[str, Any], key: str, default: bool) -> bool:
    value = optional(holder, key, bool)
    return default if value is None else value


def choice(holder: Mapping[str, Any], key: str, choices: Sequence[str]) -> str | None:
    value = optional(holder, key, str)
    if value is not None and value not in choices:
        raise InputError(f"{key} must be one of {', '.join(choices)}", key)
    return value


def array(value: object, param: str) -> Sequence[Any]:
    if not isinstance(value, list | tuple):
        raise InputError(f"{param} must be a list", param)
    return value


def plain(value: T, param: str) -> T:
    """Refuses anything but JSON's types: a template could call the methods of any other object."""
    pending: list[Any] = [value]
    seen = set()
    while pending:
        item = pending.pop()
        kind = type(item)
        if kind in _SCALARS or id(item) in seen:
            continue
        seen.add(id(item))
        if kind is dict:
            pending += item
            pending += item.values()
        elif kind is list or kind is tuple:
            pending += item
        else:
            raise InputError(f"{param} must hold only JSON values, not {kind.__name__}", param)
    return value
