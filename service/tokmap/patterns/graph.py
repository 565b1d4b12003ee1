"""A pattern as a graph of places, and what its look-behinds and anchors need to know of the text so far."""

from enum import Enum, auto
from typing import NamedTuple

from tokmap.patterns import charsets, tree

_MAX_PLACES = 8192
_MAX_CONTEXTS = 64


class TooLargeError(Exception):
    """Says what a pattern has too many of."""


class Kind(Enum):
    ACCEPT = auto()
    # Takes a character of `classes`.
    READ = auto()
    # Prefers `next` to `other`.
    FORK = auto()
    ENTER_ATOMIC = auto()
    LEAVE_ATOMIC = auto()
    # Goes on if the graph at `other` accepts.
    AHEAD = auto()
    # Goes on if the context has `other`.
    BEHIND = auto()
    AT_END = auto()


class Place(NamedTuple):
    kind: Kind
    next: int = 0
    other: int = 0
    negated: bool = False
    classes: tuple[int, ...] = ()


# A context holds the places that the look-behinds have reached, and these two.
_AT_TEXT_START, _AT_SEARCH_START = -1, -2
Context = frozenset[int]


class Graph:
    """Every cycle reads a character. Place 0 accepts the whole pattern."""

    def __init__(self, pattern: tree.Node, alphabet: charsets.Alphabet) -> None:
        self.alphabet = alphabet
        self.places = [Place(Kind.ACCEPT)]
        # Where each look-behind starts and accepts.
        self.behinds: dict[tree.Node, tuple[int, int]] = {}
        self.start = self._build(pattern, 0)

    def _add(self, place: Place) -> int:
        if len(self.places) == _MAX_PLACES:
            raise TooLargeError("repeats")
        self.places.append(place)
        return len(self.places) - 1

    def _build(self, node: tree.Node, then: int) -> int:
        match node:
            case tree.Chars(members):
                return self._add(Place(Kind.READ, then, classes=self.alphabet.within(members)))
            case tree.Series(items):
                for item in reversed(items):
                    then = self._build(item, then)
                return then
            case tree.Choice(items):
                start = self._build(items[-1], then)
                for item in reversed(items[:-1]):
                    start = self._add(Place(Kind.FORK, self._build(item, then), start))
                return start
            case tree.Repeat():
                return self._repeat(node, then)
            case tree.Atomic(item):
                inner = self._build(item, self._add(Place(Kind.LEAVE_ATOMIC, then)))
                return self._add(Place(Kind.ENTER_ATOMIC, inner))
            case tree.Ahead(item, negated):
                inner = self._build(item, self._add(Place(Kind.ACCEPT)))
                return self._add(Place(Kind.AHEAD, then, inner, negated))
            case tree.Behind(item, negated):
                if item not in self.behinds:
                    accept = self._add(Place(Kind.ACCEPT))
                    self.behinds[item] = self._build(item, accept), accept
                return self._add(Place(Kind.BEHIND, then, self.behinds[item][1], negated))
            case tree.Anchor.TEXT_END:
                return self._add(Place(Kind.AT_END, then))
        mark = _AT_TEXT_START if node is tree.Anchor.TEXT_START else _AT_SEARCH_START
        return self._add(Place(Kind.BEHIND, then, mark))

    def _repeat(self, node: tree.Repeat, then: int) -> int:
        def fork(again: int) -> Place:
            return Place(Kind.FORK, then, again) if node.lazy else Place(Kind.FORK, again, then)

        start, copies = then, node.least
        if node.most is None:
            start = self._add(Place(Kind.FORK))
            body = self._build(node.item, start)
            self.places[start] = fork(body)
            if copies:
                start, copies = body, copies - 1
        for _ in range((node.most or node.least) - node.least):
            start = self._add(fork(self._build(node.item, start)))
        for _ in range(copies):
            start = self._build(node.item, start)
        return start

    def in_order(self) -> list[int]:
        """The places that read nothing, each after those that it leads to."""
        done = {at for at, place in enumerate(self.places) if place.kind is Kind.READ}
        order, pending = [], list(range(len(self.places)))
        while pending:
            place = self.places[at := pending.pop()]
            needed = {place.next, place.other} if place.kind in (Kind.FORK, Kind.AHEAD) else {place.next}
            if place.kind is not Kind.ACCEPT and at not in done and not needed <= done:
                pending += [at, *(needed - done)]
            elif at not in done:
                done.add(at)
                order.append(at)
        return order

    def reached(self, pending: list[int]) -> Context:
        """Through the forks of look-behinds."""
        seen = set()
        while pending:
            if (at := pending.pop()) not in seen:
                seen.add(at)
                if self.places[at].kind is Kind.FORK:
                    pending += self.places[at].next, self.places[at].other
        return frozenset(seen)


class Contexts:
    """The numbered contexts that a text can lead to. A text starts in context 0."""

    def __init__(self, graph: Graph) -> None:
        asked = {place.other for place in graph.places if place.kind is Kind.BEHIND}
        starts = [start for start, _ in graph.behinds.values()]
        self.members = [graph.reached([*starts]) | asked & {_AT_TEXT_START, _AT_SEARCH_START}]
        # The context after a character of each class, and once a search starts.
        self.after: list[list[int]] = []
        self.searching: list[int] = []
        for context in self.members:
            places = [graph.places[at] for at in context if at >= 0]
            moved = (
                [place.next for place in places if symbol in place.classes]
                for symbol in range(len(graph.alphabet))
            )
            self.after.append([self._number(graph.reached(starts + each)) for each in moved])
            self.searching.append(self._number(context | asked & {_AT_SEARCH_START}))

    def _number(self, context: Context) -> int:
        if context not in self.members:
            if len(self.members) == _MAX_CONTEXTS:
                raise TooLargeError("look-behinds")
            self.members.append(context)
        return self.members.index(context)
