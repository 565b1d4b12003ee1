"""Checks on what a Python caller passes, with errors that name the argument."""

import operator
from collections.abc import Iterable
from typing import Any

from tokmap.errors import InputError

Text = str | bytes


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
    return given if set(map(type, given)) <= {str} else [string(text, param) for text in given]
