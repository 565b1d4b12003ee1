"""Type checks on the parts of a request, with errors that name the field."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from tokmap.errors import InputError

T = TypeVar("T")

_KIND_NAMES = {str: "a string", bool: "true or false", int: "an integer", dict: "an object"}
_FLAG_WORDS = {
    **dict.fromkeys(["0", "off", "f", "false", "n", "no"], False),
    **dict.fromkeys(["1", "on", "t", "true", "y", "yes"], True),
}
_SCALARS = frozenset({str, int, float, bool, type(None)})


def required(value: object, kind: type[T], param: str) -> T:
    # To isinstance, True is an integer.
    if not isinstance(value, kind) or (kind is int and isinstance(value, bool)):
        raise InputError(f"{param} must be {_KIND_NAMES[kind]}", param)
    return value


def optional(holder: Mapping[str, Any], key: str, kind: type[T], within: str = "") -> T | None:
    value = holder.get(key)
    return value if value is None or type(value) is kind else required(value, kind, within + key)


def as_flag(value: Any) -> Any:
    """True or false if pydantic would take the value for one, and otherwise the value."""
    if isinstance(value, str):
        return _FLAG_WORDS.get(value.lower(), value)
    return bool(value) if value in (0, 1) else value


def optional_flag(holder: Mapping[str, Any], key: str, within: str) -> bool | None:
    value = holder.get(key)
    return None if value is None else required(as_flag(value), bool, within + key)


def array(value: object, param: str) -> Sequence[Any]:
    if not isinstance(value, (list, tuple)):
        raise InputError(f"{param} must be a list", param)
    return value


def json_only(value: T, param: str) -> T:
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
