"""A parsed pattern, with each dialect's meaning spelled out in a few kinds of node."""

import functools
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

_ASCII = (1 << 128) - 1


@dataclass(frozen=True)
class Chars:
    """One character of a set from `charsets`."""

    members: int


@dataclass(frozen=True)
class Series:
    items: tuple["Node", ...]


@dataclass(frozen=True)
class Choice:
    """The first branch with which the whole pattern matches."""

    items: tuple["Node", ...]


@dataclass(frozen=True)
class Repeat:
    """The item can be empty only if `most` is 1."""

    item: "Node"
    least: int
    most: int | None
    lazy: bool = False


@dataclass(frozen=True)
class Atomic:
    item: "Node"


@dataclass(frozen=True)
class Ahead:
    item: "Node"
    negated: bool = False


@dataclass(frozen=True)
class Behind:
    """The item holds only characters, choices and repeats."""

    item: "Node"
    negated: bool = False


class Anchor(Enum):
    TEXT_START = r"\A"
    TEXT_END = r"\Z"
    SEARCH_START = r"\G"


Node = Chars | Series | Choice | Repeat | Atomic | Ahead | Behind | Anchor


def series(*items: Node) -> Series:
    return Series(items)


def choice(*items: Node) -> Choice:
    return Choice(items)


def needed(node: Node) -> int | None:
    """Characters of which every match holds one, if possible without the space and with little of ASCII."""
    match node:
        case Chars(members):
            return members
        case Series(items):
            sets = [each for each in map(needed, items) if each is not None]
            return min(
                sets, key=lambda members: (members >> 32 & 1, (members & _ASCII).bit_count()), default=None
            )
        case Choice(items):
            sets = [each for each in map(needed, items) if each is not None]
            return functools.reduce(operator.or_, sets) if len(sets) == len(items) else None
        case Atomic(item) | Repeat(item) if getattr(node, "least", 1):
            return needed(item)
    return None


def sets_in(node: Node) -> Iterator[int]:
    if isinstance(node, Chars):
        yield node.members
    elif not isinstance(node, Anchor):
        for item in node.items if isinstance(node, Series | Choice) else [node.item]:
            yield from sets_in(item)
