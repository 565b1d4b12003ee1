"""Parses a request's JSON body into typed values, with errors that name the field and the cause."""

import codecs
import functools
import json
import re
from collections import Counter
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from tokmap.engines.requests.errors import Malformed

T = TypeVar("T")

_decoder: Callable[[Any], msgspec.json.Decoder[Any]] = functools.cache(msgspec.json.Decoder)
_LOCATION = re.compile(r" - at `\$\.?([^`]*)`$")
_FIELD = re.compile(r"(?:unknown|required) field `(.*)`", re.DOTALL)
_SURROGATE = re.compile("[\ud800-\udfff]")
_QUOTED_LENGTH = 300
_NULL = msgspec.Raw(b"null")


def parse(body: bytes, schema: type[T]) -> T:
    try:
        value: T = _decoder(schema).decode(body.removeprefix(codecs.BOM_UTF8))
    except msgspec.ValidationError as error:
        raise _misfit(error) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise _broken(body, error) from None
    return value


def convert(value: object, schema: type[T]) -> T:
    """Checks a value that is already parsed, for a route whose schema depends on the body."""
    try:
        return msgspec.convert(value, schema)
    except msgspec.ValidationError as error:
        raise _misfit(error) from None


def spellings(body: bytes, names: tuple[str, ...]) -> dict[str, msgspec.Raw]:
    """The JSON of those of these fields that the body has, and not as null. No value is built."""
    found = msgspec.structs.asdict(parse(body, _unread(names)))
    return {name: raw for name, raw in found.items() if raw != _NULL}


@functools.cache
def _unread(names: tuple[str, ...]) -> type[msgspec.Struct]:
    return msgspec.defstruct("Unread", [(name, msgspec.Raw, _NULL) for name in names])


def overlong_list(body: bytes, names: tuple[str, ...], limit: int) -> str | None:
    """The first of these fields that is a list of over `limit` items, found without keeping any."""
    seen: Counter[type] = Counter()

    def count(kind: type, _item: object) -> object:
        seen[kind] += 1
        if seen[kind] > limit:
            raise StopIteration(kind.__name__)
        return skipped[kind]

    schema, skipped = _listing(names)
    try:
        msgspec.json.decode(body.removeprefix(codecs.BOM_UTF8), type=schema, dec_hook=count)
    except StopIteration as stopped:
        return str(stopped.value)
    except (msgspec.DecodeError, UnicodeDecodeError):
        pass  # The parser says what is wrong.
    return None


@functools.cache
def _listing(names: tuple[str, ...]) -> tuple[type[msgspec.Struct], dict[type, object]]:
    """Each field's items have a class of its name, whose one instance stands for them all."""
    kinds: list[Any] = [type(name, (), {}) for name in names]
    fields = [(kind.__name__, list[kind] | None, None) for kind in kinds]  # type: ignore[valid-type]
    return msgspec.defstruct("Listing", fields), {kind: kind() for kind in kinds}


def _misfit(error: msgspec.ValidationError) -> Malformed:
    message = str(error)
    names = [*_LOCATION.findall(message), *_FIELD.findall(_LOCATION.sub("", message))]
    return Malformed(message[:_QUOTED_LENGTH], _top_field(names[0]) if names else None)


def _top_field(path: str) -> str:
    return re.split(r"[.\[]", path[:_QUOTED_LENGTH])[0]


def _broken(body: bytes, error: Exception) -> Malformed:
    """The fast parser does not say which string is bad, so a lenient one reads the body again."""
    try:
        body.decode()
        cause = "holds a lone surrogate"
    except UnicodeDecodeError as invalid:
        cause = f"is not valid UTF-8 (byte {invalid.start} of the body)"
    try:
        document = json.loads(body.decode("utf-8-sig", "surrogateescape"))
    except ValueError as syntax:
        return Malformed(f"The body is not valid JSON: {syntax}")
    if (keys := _find_bad_string(document)) is None:
        return Malformed(f"The body is not valid JSON: {error}")
    path = "".join(
        f"[{key}]" if isinstance(key, int) else f".{key[:_QUOTED_LENGTH]}" for key in reversed(keys)
    )
    shown = _SURROGATE.sub("?", path.removeprefix("."))[:_QUOTED_LENGTH]
    return Malformed(f"`{shown}` {cause}", _top_field(shown) or None)


def _find_bad_string(value: object) -> list[str | int] | None:
    """The keys that lead to it, the last first."""
    if isinstance(value, str):
        return [] if _SURROGATE.search(value) else None
    children = (
        value.items() if isinstance(value, dict) else enumerate(value if isinstance(value, list) else ())
    )
    for key, child in children:
        if isinstance(key, str) and _SURROGATE.search(key):
            return [key]
        if isinstance(child, str | list | dict) and (keys := _find_bad_string(child)) is not None:
            return [*keys, key]
    return None
