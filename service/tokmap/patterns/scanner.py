"""Reads the parts of a pattern that match one character: literals, escapes and bracketed classes."""

import re

from tokmap.errors import SourceError, UnsupportedError
from tokmap.patterns import charsets

_MAX_DEPTH = 50
_CONTROL_ESCAPES = {"a": 7, "t": 9, "n": 10, "v": 11, "f": 12, "r": 13, "e": 27}
_HEX_ESCAPE = r"\\(?:x\{([0-9a-fA-F]{1,8})\}|u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2}))"


class Scanner:
    """A position in a pattern, written for Oniguruma or else for tiktoken's engine, fancy-regex."""

    def __init__(self, pattern: str, oniguruma: bool) -> None:
        self.pattern = pattern
        self.oniguruma = oniguruma
        self.position = 0
        self._depth = 0

    def peek(self, expected: str) -> re.Match[str] | None:
        return re.compile(expected, re.DOTALL).match(self.pattern, self.position)

    def take(self, expected: str) -> re.Match[str] | None:
        found = self.peek(expected)
        if found:
            self.position = found.end()
        return found

    def invalid(self, fault: str) -> SourceError:
        return SourceError(f"the regex {self._where()} is invalid: {fault}")

    def unsupported(self, construct: str) -> UnsupportedError:
        return UnsupportedError(f"the regex {self._where()} has {construct}, which tokmap does not support")

    def _where(self) -> str:
        shown = self.pattern if len(self.pattern) <= 200 else self.pattern[:200] + "..."
        return f"{shown!r} (at character {self.position})"

    def open(self) -> None:
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise self.unsupported(f"more than {_MAX_DEPTH} levels of nesting")

    def close(self, bracket: str) -> None:
        self._depth -= 1
        if not self.take(re.escape(bracket)):
            raise self.invalid(f"{bracket!r} is missing")

    def literal(self) -> int:
        """The code point of the next character, plain or escaped."""
        if found := self.take(_HEX_ESCAPE):
            point = int(found[1] or found[2] or found[3], 16)
            if found[3] and point > 0x7F and self.oniguruma:
                raise self.unsupported(f"the raw byte {found[0]}")
        elif found := self.take(r"\\(.)"):
            escaped = found[1]
            if escaped in _CONTROL_ESCAPES:
                return _CONTROL_ESCAPES[escaped]
            if escaped.isascii() and (escaped.isalnum() or (escaped in "<>" and not self.oniguruma)):
                raise self.unsupported(f"the escape {found[0]}")
            point = ord(escaped)
        elif found := self.take(r"[^\\]"):
            point = ord(found[0])
        else:
            raise self.invalid("it ends too early")
        if point > 0x10FFFF or 0xD800 <= point <= 0xDFFF:
            raise self.unsupported(f"the code point {point:#x}")
        return point

    def named_class(self, in_brackets: bool) -> int | None:
        """The set of the next escape, if it stands for one."""
        if found := self.take(r"\\([sdhwSDHW])"):
            members = charsets.shorthand(found[1].lower(), self.oniguruma, in_brackets)
            return members ^ charsets.EVERYTHING if found[1].isupper() else members
        if found := self.take(r"\\([pP])\{(\^?)([^}]*)\}" if self.oniguruma else r"\\([pP])()(\{[^}]*\}|\w)"):
            name = found[3] if self.oniguruma else _unqualified(found[3].removeprefix("{").removesuffix("}"))
            negated = (found[1] == "P") != bool(found[2])
            return self._known(charsets.named(name), negated, found[0])
        if in_brackets and (found := self.take(r"\[:(\^?)([a-z]+):\]")):
            return self._known(charsets.posix(found[2], self.oniguruma), bool(found[1]), found[0])
        return None

    def _known(self, members: int | None, negated: bool, spelling: str) -> int:
        if members is None:
            raise self.unsupported(f"the class {spelling}")
        return members ^ charsets.EVERYTHING if negated else members

    def bracketed(self, plain: bool = False) -> tuple[int, bool]:
        """After "[": the members listed, and whether the class negates them.

        The dialects disagree on the order of case folding and set operations, so `plain` refuses those.
        """
        self.open()
        negated = bool(self.take(r"\^"))
        members = self._union(plain, first=True)
        while self.take("&&"):
            if plain:
                raise self.unsupported("&& in a class that ignores case")
            members &= self._union(plain, first=False)
        self.close("]")
        return members, negated

    def _union(self, plain: bool, first: bool) -> int:
        if self.peek("&&" if first else r"[&\]]"):
            raise self.unsupported("&& without a class on each side")
        members = self._item(plain)
        while not self.peek(r"\]|&&|\Z"):
            members |= self._item(plain)
        return members

    def _item(self, plain: bool) -> int:
        if plain and self.peek(r"\[|\\[PSDHW]|\\p\{\^"):
            raise self.unsupported("a nested or negated class in one that ignores case")
        if self.peek(r"--|~~|\]-[^\]]"):
            raise self.unsupported(f"{self.pattern[self.position :][:2]} in a class")
        members = self.named_class(in_brackets=True)
        if members is None and self.take(r"\["):
            if self.peek(":"):
                raise self.unsupported("a malformed POSIX class")
            members, negated = self.bracketed()
            members ^= charsets.EVERYTHING if negated else 0
        if members is None:
            return self._range()
        if self.peek(r"-[^\]]"):
            raise self.unsupported("a range that starts with a class")
        return members

    def _range(self) -> int:
        first = last = self.literal()
        if self.take(r"-(?!\])"):
            if self.peek(r"[-\[]|&&|\\[sdhwpSDHWP]"):
                raise self.unsupported("a range that does not end with a character")
            last = self.literal()
            if last < first:
                raise self.invalid("a range ends before it starts")
        return charsets.between(first, last)


def _unqualified(name: str) -> str:
    """Han for Script=Han, which only fancy-regex reads."""
    key, _, value = name.partition("=")
    return value if key.lower() in ("script", "sc") and charsets.is_script(value) else name
