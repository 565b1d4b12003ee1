"""Counts the time and bytes that a rendering uses, with versions of Jinja's operators that add to them."""

from collections.abc import Callable, Iterable, Iterator
from time import monotonic
from typing import Any, TypeVar

from jinja2 import Undefined
from markupsafe import Markup

from tokmap._kernels import length_of_strings
from tokmap.chat.renderer import Budget, OverBudget
from tokmap.chat.renderers.jinja.limits import MAX_PROMPT_CHARACTERS
from tokmap.chat.renderers.jinja.sandbox import ENVIRONMENT, ChatNamespace

T = TypeVar("T")

UNDEFINED = Undefined()
# Bytes for a reference, and for a small object with the reference to it.
SLOT = 8
OBJECT = 64
NUMBERS = frozenset({int, float, bool})
_ATOMS = frozenset({float, bool, type(None), Undefined})
_SEQUENCES = frozenset({list, tuple, type({}.keys()), type({}.values()), type({}.items())})
# Arithmetic and printing are quadratic in an integer's length.
MAX_BITS = 4096
# Of macro calls and of nested values: well short of where Jinja would run out of stack.
_MAX_DEPTH = 64
# Searching for a needle of up to this length counts as linear.
SHORT_NEEDLE = 32
# Seconds between counts of the pieces written.
_INTERVAL = 0.0002
# A prompt shorter than this costs less to join here than to hand on in pieces.
_JOIN_BELOW = 4096


class Meter:
    __slots__ = ("_deadline", "_starts", "left", "out", "shared", "until")

    def __init__(self, budget: Budget) -> None:
        seconds, size = budget.seconds, budget.bytes
        # Past this, Jinja decides whether the prompt is too long.
        self.left = size if size < MAX_PROMPT_CHARACTERS else MAX_PROMPT_CHARACTERS
        now = monotonic()
        self._deadline = now + seconds
        # When `check` is next due.
        self.until = now + (_INTERVAL if seconds > _INTERVAL else seconds)
        # The prompt's pieces, and after them those of the macros and blocks that are under way.
        self.out: list[str] = []
        self._starts: list[int] = []
        # Whether a value may hold another more than once, and so be far larger than its memory.
        self.shared = False

    def check(self) -> None:
        now = monotonic()
        if now > self._deadline or len(self.out) * SLOT > self.left:
            raise OverBudget
        self.until = min(now + _INTERVAL, self._deadline)

    def charge(self, size: int) -> None:
        self.left -= size
        if self.left < 0:
            raise OverBudget
        if monotonic() > self.until:
            self.check()

    def afford(self, size: int) -> None:
        """For work that leaves nothing behind, and for the most that an operation could make."""
        if size > self.left:
            raise OverBudget
        if monotonic() > self.until:
            self.check()

    def made(self, value: Any) -> Any:
        self.charge(len(value) if isinstance(value, str) else OBJECT + SLOT * len(value))
        return value

    def built(self, container: Any) -> Any:
        """A container of values that the template chose."""
        self.shared = True
        self.charge(OBJECT * (1 + len(container)))
        return container

    def paced(self, items: Iterable[T]) -> Iterator[T]:
        for item in items:
            if monotonic() > self.until:
                self.check()
            yield item

    def weight(self, value: Any, indent: int = 0, depth: int = 0) -> int:
        """About the size of `value` when written out with `indent` bytes a level."""
        kind = type(value)
        if kind is str or kind is Markup:
            return SLOT + len(value)
        if kind is int:
            return SLOT + int.bit_length(value) // 3
        if kind in _ATOMS or kind is range:
            return SLOT
        if kind is ChatNamespace:
            value = vars(value)
        elif kind is not dict and kind not in _SEQUENCES:
            raise OverBudget
        if depth > _MAX_DEPTH:
            raise OverBudget
        depth += 1
        line = SLOT + indent * depth
        total = line
        for item in (*value, *value.values()) if type(value) is dict else value:
            total += line + (len(item) if type(item) is str else self.weight(item, indent, depth))
            if total > self.left or monotonic() > self.until:
                self.afford(total)
        return total

    def operand(self, value: T) -> T:
        """A value that is about to be compared or hashed."""
        if self.shared and type(value) is not str:
            self.weight(value)
        if monotonic() > self.until:
            self.check()
        return value

    def search(self, text: str, needle: Any) -> None:
        if isinstance(needle, str) and len(needle) > SHORT_NEEDLE:
            self.afford(len(text) * len(needle) // SHORT_NEEDLE)

    def open(self) -> None:
        """Starts a macro's or a block's text."""
        self._starts.append(len(self.out))
        if len(self._starts) > _MAX_DEPTH:
            raise OverBudget
        if monotonic() > self.until:
            self.check()

    def close(self) -> str:
        start = self._starts.pop()
        pieces = self.out[start:]
        del self.out[start:]
        return self.joined(pieces)

    def finish(self) -> list[str]:
        out = self.out
        size = length_of_strings(out)
        if (size if size >= 0 else sum(map(len, out))) > self.left or self._starts:
            raise OverBudget
        # Nothing has yet checked that the terms of a sum are strings. Joining does.
        return out if size >= _JOIN_BELOW else ["".join(out)]

    def joined(self, pieces: Any) -> str:
        self.charge(sum(map(len, pieces)))
        return "".join(pieces)

    def terms(self, terms: tuple[Any, ...]) -> tuple[Any, ...]:
        """The pieces of a sum of strings, of which some may be Markup and escape the others."""
        if Markup not in map(type, terms):
            return terms
        total = terms[0]
        for term in terms[1:]:
            total = self.add(total, term)
        return (total,)

    def sum(self, terms: tuple[Any, ...]) -> Any:
        terms = self.terms(terms)
        return terms[0] if len(terms) == 1 else self.joined(terms)

    def text(self, value: Any) -> str:
        kind = type(value)
        if kind is str:
            return value  # type: ignore[no-any-return]
        if kind is Undefined:
            return ""
        self.afford(self.weight(value))
        text = str(value)
        self.charge(len(text))
        return text

    def getitem(self, owner: Any, key: Any) -> Any:
        if type(key) is not int:
            self.operand(key)
        try:
            return owner[key]
        except (TypeError, LookupError):
            return ENVIRONMENT.getitem(owner, key)

    def contains(self, item: Any, container: Any) -> bool:
        if isinstance(container, str):
            self.search(container, item)
        elif type(container) is not dict:
            self.operand(container)
        return self.operand(item) in container

    def add(self, left: Any, right: Any) -> Any:
        total = left + right
        if type(total) in NUMBERS:
            return total
        self.shared |= not isinstance(total, str)
        return self.made(total)

    def multiply(self, left: Any, right: Any) -> Any:
        if type(left) in NUMBERS and type(right) in NUMBERS:
            return _small(left) * _small(right)
        items, times = (right, left) if type(left) in NUMBERS else (left, right)
        is_text = isinstance(items, str)
        self.shared |= not is_text
        self.charge(len(items) * max(int.__index__(times), 0) * (1 if is_text else SLOT))
        return left * right

    def power(self, base: Any, exponent: Any) -> Any:
        # Jinja writes a constant negative base without its parentheses.
        if _small(base) < 0 or _small(exponent) * int(base).bit_length() > MAX_BITS:
            raise OverBudget
        self.afford(0)
        return base**exponent

    def arithmetic(self, operation: Callable[[Any, Any], T], left: Any, right: Any) -> T:
        return operation(_small(left), _small(right))


def _small(number: Any) -> Any:
    if type(number) not in NUMBERS or (type(number) is int and number.bit_length() > MAX_BITS):
        raise OverBudget
    return number
