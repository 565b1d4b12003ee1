"""Strings that carry a mask, with a byte for each character: 1 where the request's sender typed it."""

import operator
import re
import string
from collections.abc import Callable, ItemsView, Iterable, Iterator, KeysView, ValuesView
from typing import Any

from markupsafe import Markup

from tokmap.chat.renderer import Prompt, Typed
from tokmap.chat.renderers.jinja.sandbox import ChatNamespace


class _Masked(str):
    # The underscore hides it from templates.
    _mask: bytes

    def __getitem__(self, index: Any) -> str:
        text = bare(self)[index]
        return masked(text, self._mask[index] if isinstance(index, slice) else bytes([self._mask[index]]))

    def __iter__(self) -> Iterator[str]:
        return map(masked, str.__iter__(self), (bytes([typed]) for typed in self._mask))

    def __str__(self) -> str:
        return masked(str.__str__(self), self._mask) if isinstance(self, Markup) else self


class _MaskedMarkup(_Masked, Markup):  # type: ignore[misc]
    pass


def masked(text: str, mask: bytes) -> str:
    if 1 not in mask:
        return text
    result = str.__new__(_MaskedMarkup if isinstance(text, Markup) else _Masked, text)
    result._mask = mask
    return result


def typed(text: str) -> str:
    return masked(bare(text), b"\1" * len(text))


def mask_of(text: str) -> bytes:
    return text._mask if isinstance(text, _Masked) else bytes(len(text))


def bare(text: str) -> str:
    if not isinstance(text, _Masked):
        return text
    return Markup(str.__str__(text)) if isinstance(text, Markup) else str.__str__(text)


def concatenate(pieces: Iterable[str]) -> str:
    pieces = list(pieces)
    return masked("".join(map(bare, pieces)), b"".join(map(mask_of, pieces)))


def spans(text: str) -> Prompt:
    plain = bare(text)
    runs = re.finditer(rb"\x00+|(\x01+)", mask_of(text))
    return [(Typed if run.lastindex else str)(plain[run.start() : run.end()]) for run in runs]


def map_strings(change: Callable[[str], str], value: Any) -> Any:
    """A copy of `value` in which each string, keys too, has been changed."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {map_strings(change, key): map_strings(change, item) for key, item in value.items()}
    if isinstance(value, ChatNamespace):
        return ChatNamespace(map_strings(change, vars(value)))
    if not isinstance(value, list | tuple | KeysView | ValuesView | ItemsView):
        return value
    items = [map_strings(change, item) for item in value]
    if isinstance(value, KeysView):
        return dict.fromkeys(items).keys()
    if isinstance(value, ValuesView):
        return dict(enumerate(items)).values()
    if isinstance(value, ItemsView):
        return dict(items).items()
    return tuple(items) if isinstance(value, tuple) else items


class _Disguises(dict[int, int]):
    """For each character, another that formatting, quoting and changes of case treat alike, or itself."""

    def __missing__(self, point: int) -> int:
        character = chr(point)
        for alphabet in (string.ascii_lowercase, string.ascii_uppercase, string.digits):
            if character in alphabet:
                return ord(alphabet[alphabet.index(character) - 1])
        if character.isspace() or not character.isprintable() or character in "\"'\\":
            return point
        if character.isascii():
            return ord("$" if character == "#" else "#")
        return (0x4E00 if point < 0x10000 else 0x20000) + (point + 1) % 0x5000


_DISGUISES = _Disguises()
_DISGUISES.update({point: _DISGUISES[point] for point in range(128)})


def _disguised(text: str) -> str:
    if not isinstance(text, _Masked):
        return text
    pieces = (
        span.text.translate(_DISGUISES) if isinstance(span, Typed) else span for span in spans(str(text))
    )
    disguised = "".join(pieces)  # type: ignore[arg-type]
    return Markup(disguised) if isinstance(text, Markup) else disguised


def through(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Follows typed text through any function of strings, by running it again with that text disguised.

    A character is the template's if both runs agree on it. No special token can be spelled in disguise, so
    one that both runs give was not typed. If the runs do not line up, all of the result counts as typed.
    """
    seen: set[int] = set()

    def noted(text: str) -> str:
        seen.update(byte for byte in (0, 1) if byte in mask_of(text))
        return bare(text)

    bare_args, bare_kwargs = map_strings(noted, (args, list(kwargs.values())))
    seen.update(1 for name in kwargs if isinstance(name, _Masked))
    if 1 not in seen:
        return function(*args, **kwargs)
    result = function(*bare_args, **dict(zip(kwargs, bare_kwargs, strict=True)))
    if isinstance(result, bytes):
        raise TypeError("in an untrusted chat, the request's text cannot be turned into bytes")
    if isinstance(result, str) and 0 in seen:
        try:
            other = function(*map_strings(_disguised, args), **map_strings(_disguised, kwargs))
        except Exception:
            other = None
        if isinstance(other, str) and len(other) == len(result):
            return masked(result, bytes(map(operator.ne, result, other)))
    return map_strings(typed, result)
