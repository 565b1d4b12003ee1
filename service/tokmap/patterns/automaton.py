"""Compiles a pattern to two transducers that find a backtracking engine's matches in one pass each.

The first reads the text backwards. Its state says from which places of the pattern the rest of the text
can still match, which settles every look-ahead and atomic group. For each character it writes a symbol: the
way that each fork goes there. The second reads the symbols forwards, follows the one path that a backtracking
engine would end on, and writes where matches start and end. ext/split/automaton.pxd runs them.
"""

import functools
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from tokmap import _kernels, unicode
from tokmap.patterns import charsets, parser, tree
from tokmap.patterns.graph import Contexts, Graph, Kind, TooLargeError

# Classes and symbols are bytes, and each class has a twin for the first character of a piece.
_MAX_CLASSES = 127
_MAX_SYMBOLS = 256
_MAX_CELLS = 1 << 18
# In operations on one number; one on a small array costs as much as thousands. About a second.
_MAX_WORK = 1 << 29
_ARRAY_WORK = 1500
_MAX_BATCH = 1 << 22
# In place of a place: between matches, or that none starts here.
_NOWHERE = -1

_Key = TypeVar("_Key", bound=Hashable)


@dataclass(frozen=True)
class Transducer:
    """By state and input. Both machines start in state 0."""

    states: NDArray[np.intp]
    outputs: NDArray[np.intp]


@dataclass(frozen=True)
class Automaton:
    """Class 0 and symbol 0 stand for a byte inside a character, and symbol 1 for the end of the text."""

    classes: NDArray[np.uint8]
    backward: Transducer
    forward: Transducer
    # Unless None, a flag for each code point: a text with none of these has no match.
    needed: NDArray[np.bool_] | None


@functools.lru_cache(maxsize=16)
def compile(pattern: str, dialect: str) -> Automaton:
    """Raises TooLargeError for a pattern that has no automaton of a useful size."""
    node = parser.parse(pattern, dialect).node
    alphabet = charsets.Alphabet(tree.sets_in(node))
    if len(alphabet) > _MAX_CLASSES:
        raise TooLargeError("kinds of character")
    outlook = _Outlook(Graph(node, alphabet))
    states, decisions = outlook.explore()
    forward, symbols = _follow(outlook)
    plain, first = symbols[:, decisions]
    same = np.arange(len(states))[:, None]
    backward = Transducer(
        # What comes before a piece's first character is the end of another.
        np.hstack([same, states, same, np.zeros_like(states)]),
        np.hstack([0 * same, plain, 0 * same, first]),
    )
    classes, needed = alphabet.classes(), tree.needed(node)
    flags = (
        None if needed is None else charsets.mask(needed | 1 << unicode.CODE_POINTS)[: unicode.CODE_POINTS]
    )
    return Automaton((classes + 1).astype(np.uint8), backward, forward, flags)


class _Numbering(Generic[_Key]):
    def __init__(self) -> None:
        self.keys: list[_Key] = []
        self._numbers: dict[_Key, int] = {}

    def __call__(self, key: _Key) -> int:
        if key not in self._numbers:
            self._numbers[key] = len(self.keys)
            self.keys.append(key)
        return self._numbers[key]


class _Outlook:
    """The backward machine. Arrays are by place, then by case, then by context.

    A place's prospect is how many of the atomic groups around it, from the innermost out, the path from it
    gets through; the whole pattern counts as the last. A fork takes its first way with any prospect.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph, self.contexts = graph, Contexts(graph)
        self._order = graph.in_order()
        self._reads = [at for at, place in enumerate(graph.places) if place.kind is Kind.READ]
        # The places where a path can be between two characters.
        self.stops = _Numbering[int]()
        self._stop_of_read = np.array([self.stops(graph.places[at].next) for at in self._reads], np.intp)
        self._takes = np.zeros((len(self._reads), len(graph.alphabet)), np.uint8)
        for row, at in zip(self._takes, self._reads, strict=True):
            row[list(graph.places[at].classes)] = 1
        # Per context: the next context, then the place that reads or accepts after the start and each stop.
        self.decisions = _Numbering[bytes]()
        self._states = _Numbering[bytes]()
        self._work = 0

    def explore(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The next state and the decision, by state and class. Decision 0 is made at the end of the text."""
        after = np.array(self.contexts.after).T
        classes, contexts = after.shape
        cases = self._decide(np.zeros((len(self._reads), 1, contexts), np.uint8), 0 * after[:1], at_end=True)
        batch_size = _MAX_BATCH // (len(self.graph.places) * after.size) + 1
        done = 0
        while batch := self._states.keys[done : done + batch_size]:
            done += len(batch)
            self._work += (
                len(self.graph.places) * after.size * len(batch) * 8 + len(self._order) * _ARRAY_WORK
            )
            if self._work > _MAX_WORK or len(self._states.keys) * 2 * (classes + 1) > _MAX_CELLS:
                raise TooLargeError("states")
            later = np.frombuffer(b"".join(batch), np.uint8).reshape(
                len(batch), len(self.stops.keys), contexts
            )
            read = later.transpose(1, 0, 2)[self._stop_of_read][:, :, after] * self._takes[:, None, :, None]
            read = read.reshape(len(self._reads), len(batch) * classes, contexts)
            cases += self._decide(read, np.tile(after, (len(batch), 1)), at_end=False)
        table = np.array(cases[1:]).reshape(done, classes, 2)
        return table[..., 0], table[..., 1]

    def _decide(
        self, read: NDArray[np.uint8], after: NDArray[np.intp], at_end: bool
    ) -> list[tuple[int, int]]:
        """Each case's state and decision, given the prospects of the places that read."""
        places = self.graph.places
        prospects = np.zeros((len(places), *after.shape), np.uint8)
        prospects[self._reads] = read
        goals = np.empty(prospects.shape, np.int16)
        goals[:] = np.arange(len(places))[:, None, None]
        for at in self._order:
            kind, then, other, negated, _ = places[at]
            prospect, goal = prospects[then], goals[then]
            match kind:
                case Kind.ACCEPT:
                    prospect, goal = np.ones_like(prospect), goals[at]
                case Kind.FORK:
                    goal = np.where(prospect, goal, goals[other])
                    prospect = np.where(prospect, prospect, prospects[other])
                case Kind.ENTER_ATOMIC:
                    prospect = prospect - (prospect > 0)
                case Kind.LEAVE_ATOMIC:
                    prospect = prospect + 1
                case Kind.AHEAD:
                    prospect = prospect * ((prospects[other] > 0) != negated)
                case Kind.BEHIND:
                    prospect = prospect * np.array(
                        [(other in each) != negated for each in self.contexts.members]
                    )
                case Kind.AT_END:
                    prospect = prospect * at_end
            prospects[at], goals[at] = prospect, goal
        first = np.where(prospects[self.graph.start], goals[self.graph.start], _NOWHERE)
        decisions = np.concatenate([[after, first], goals[self.stops.keys]], dtype=np.int16)
        states = prospects[self.stops.keys]
        return [
            (self._states(states[:, case].tobytes()), self.decisions(decisions[:, case].T.tobytes()))
            for case in range(len(after))
        ]


def _follow(outlook: _Outlook) -> tuple[Transducer, NDArray[np.intp]]:
    """The forward machine, and each decision's symbol: within a piece, and at the start of one."""
    shape = len(outlook.contexts.members), -1
    if len(outlook.decisions.keys) * len(outlook.decisions.keys[0]) > 16 * _MAX_CELLS:
        raise TooLargeError("choices")
    decisions = [np.frombuffer(key, np.int16).reshape(shape).tolist() for key in outlook.decisions.keys]
    states = _Numbering[tuple[int, int]]()
    states((_NOWHERE, 0))
    rows = []
    for number, state in enumerate(states.keys):
        if number * len(decisions) > _MAX_CELLS:
            raise TooLargeError("states")
        steps = (_step(outlook, *state, decision) for decision in decisions)
        unmoved = number, 0 if state[0] == _NOWHERE else _kernels.IN_MATCH
        rows.append([unmoved, *((states((stop, context)), events) for stop, context, events in steps)])

    within = np.array(rows, np.intp).transpose(1, 0, 2)
    starting = np.broadcast_to(within[1:, :1], within[1:].shape)
    # The first two keep their numbers even if they are alike.
    columns = _Numbering[bytes]()
    columns.keys += within[0].tobytes(), within[1].tobytes()
    symbols = np.array([[columns(column.tobytes()) for column in each] for each in (within[1:], starting)])
    if len(columns.keys) > _MAX_SYMBOLS or len(columns.keys) * len(rows) > _MAX_CELLS:
        raise TooLargeError("choices")
    table = np.frombuffer(b"".join(columns.keys), np.intp).reshape(len(columns.keys), len(rows), 2)
    return Transducer(*table.T), symbols


def _step(outlook: _Outlook, stop: int, context: int, decision: list[list[int]]) -> tuple[int, int, int]:
    """The next stop and context, and the events before one character."""
    searching = outlook.contexts.searching
    events = 0
    goal = decision[context][2 + stop]
    if stop != _NOWHERE and outlook.graph.places[goal].kind is not Kind.READ:
        events, context = _kernels.MATCH_ENDS, searching[context]
    elif stop == _NOWHERE and goal == 0:
        events, context = _kernels.EMPTY_MATCH, searching[context]
    if events or stop == _NOWHERE:
        goal = decision[context][1]
        events |= _kernels.MATCH_STARTS if goal > 0 else 0
    context = decision[context][0]
    if goal > 0:
        return outlook.stops(outlook.graph.places[goal].next), context, events | _kernels.IN_MATCH
    # An empty match directly after another does not count, and the next search starts a character later.
    return _NOWHERE, searching[context] if goal == 0 else context, events
