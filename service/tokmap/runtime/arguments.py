"""Checks on what a Python caller passes, with errors that name the argument."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from tokmap.errors import InputError

Text = str | bytes
_Result = TypeVar("_Result")


def string(text: object, param: str) -> str:
    if isinstance(text, str):
        return str.__str__(text)
    if not isinstance(text, bytes):
        raise InputError(f"{param} must be text, not {type(text).__name__}", param)
    try:
        return text.decode()
    except UnicodeDecodeError as error:
        raise InputError(f"{param} is not UTF-8: {error.reason} at byte {error.start}", param) from None


def items(values: object, param: str) -> list[Any]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InputError(f"{param} must be a list, not {type(values).__name__}", param)
    return list(values)


def integer(value: Any, param: str) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise InputError(f"{param} must be an integer, not {type(value).__name__}", param) from None


def strings(texts: Iterable[Text], param: str) -> list[str]:
    given = items(texts, param)
    return (
        given if set(map(type, given)) <= {str} else each_row(given, param, lambda text: string(text, param))
    )


def text_or_words(text: object, param: str, is_split: bool) -> str | tuple[str, ...]:
    return tuple(strings(items(text, param), param)) if is_split else string(text, param)


def texts_or_words(texts: Iterable[Any], param: str, is_split: bool) -> Sequence[str | tuple[str, ...]]:
    if not is_split:
        return strings(texts, param)
    return each_row(items(texts, param), param, lambda words: text_or_words(words, param, True))


def in_row(error: InputError, name: str, row: int) -> InputError:
    """The same error, for a batch in the argument of that name."""
    return InputError(f"{name}[{row}]: {error}", error.param)


def each_row(rows: Iterable[Any], name: str, work: Callable[[Any], _Result]) -> list[_Result]:
    """An error names its row."""
    results = []
    try:
        for row in rows:
            results.append(work(row))
    except InputError as error:
        raise in_row(error, name, len(results)) from None
    return results
