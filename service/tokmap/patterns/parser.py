"""Parses a pattern into the syntax of the `regex` package, with every character set spelled out."""

from dataclasses import dataclass, field, replace

from tokmap.patterns import charsets
from tokmap.patterns.scanner import Scanner

_MAX_SIZE = 20_000
_NEWLINE = charsets.of("\n")
_INTERVAL = r"\{(?=,?[0-9])([0-9]*)(,?)([0-9]*)\}"
_SYMBOLS = {"?": (0, 1), "*": (0, None), "+": (1, None)}


@dataclass
class Fragment:
    """A translated subpattern. In `parts`, a string is syntax and an integer is a set of characters."""

    parts: list[str | int] = field(default_factory=list)
    may_be_empty: bool = True
    # Whether it holds an anchor, a look-around or an atomic group.
    asserts: bool = False
    ends_lazily: bool = False
    # The engine unrolls counted repeats, so this counts each copy.
    size: int = 0

    def wrapped(self, before: str, after: str = ")") -> "Fragment":
        return replace(self, parts=[before, *self.parts, after])


@dataclass(frozen=True)
class _Flags:
    ignore_case: bool = False
    dot_matches_newline: bool = False
    line_anchors: bool = False


def _one_of(members: int) -> Fragment:
    return Fragment([members], may_be_empty=False, size=1)


def _assertion(*parts: str | int) -> Fragment:
    return Fragment(["(?:", *parts, ")"], asserts=True, size=1)


def _joined(fragments: list[Fragment], separator: str) -> Fragment:
    return Fragment(
        [part for fragment in fragments for part in (separator, *fragment.parts)][1:],
        may_be_empty=(any if separator else all)(fragment.may_be_empty for fragment in fragments),
        asserts=any(fragment.asserts for fragment in fragments),
        ends_lazily=any(fragment.ends_lazily for fragment in fragments),
        size=sum(fragment.size for fragment in fragments),
    )


class Parser(Scanner):
    """Accepts only what it can translate exactly."""

    # The last few letters read while ignoring case, and how many capturing groups have opened.
    _folded_run = ""
    _captures = 0

    def parse(self) -> Fragment:
        if len(self.pattern) > _MAX_SIZE:
            raise self.unsupported(f"more than {_MAX_SIZE} characters")
        whole = self._alternatives(_Flags(line_anchors=self.oniguruma))
        if self.position < len(self.pattern):
            raise self.invalid("')' closes nothing")
        return whole

    def _alternatives(self, flags: _Flags) -> Fragment:
        branches = [self._sequence(flags)]
        while self.take(r"\|"):
            self._folded_run = ""
            branches.append(self._sequence(flags))
        whole = _joined(branches, "|")
        if whole.size > _MAX_SIZE:
            raise self.unsupported(f"repeats that add up to more than {_MAX_SIZE} characters")
        return whole

    def _sequence(self, flags: _Flags) -> Fragment:
        items = []
        while not self.peek(r"[|)]|\Z"):
            items.append(self._repeated(self._atom(flags)))
        return _joined(items, "")

    def _repeated(self, atom: Fragment) -> Fragment:
        while found := self.take(r"[?*+]|" + _INTERVAL):
            counted = found[0].startswith("{")
            least, most = self._bounds(*found.groups()) if counted else _SYMBOLS[found[0]]
            if atom.may_be_empty and (most != 1 or atom.asserts or not atom.size):
                raise self.unsupported("a repeat of something that can be empty")
            if atom.ends_lazily and most != 1:
                raise self.unsupported("a lazy repeat inside another")
            # To Oniguruma, a + after any count, or a ? after an exact one, is a second repeat.
            lazy = not (self.oniguruma and counted and not found[2]) and bool(self.take(r"\?"))
            possessive = not (lazy or (self.oniguruma and counted)) and bool(self.take(r"\+"))
            count = f"{{{least},{'' if most is None else most}}}{'?' * lazy}"
            atom = atom.wrapped("(?>(?:", f"){count})") if possessive else atom.wrapped("(?:", f"){count}")
            atom.may_be_empty |= least == 0
            atom.asserts |= possessive
            atom.ends_lazily |= lazy
            atom.size *= least + 1
            if not self.oniguruma:
                break
        return atom

    def _bounds(self, low: str, comma: str, high: str) -> tuple[int, int | None]:
        if max(len(low), len(high)) > 5:
            raise self.unsupported("a count of more than five digits")
        least = int(low or 0)
        most = int(high) if high else None if comma else least
        if most is not None and most < max(least, 1):
            raise self.unsupported("a count that ends at zero or before it starts")
        return least, most

    def _atom(self, flags: _Flags) -> Fragment:
        if self.take(r"\("):
            return self._group(flags)
        if self.peek("[?*+]|" + _INTERVAL) or (not self.oniguruma and self.peek(r"\{")):
            raise self.unsupported("a repeat with nothing to repeat")
        if found := self.take(r"[$^]|\\[AzZGbB]"):
            return self._anchor(found[0], flags)
        if self.take(r"\."):
            return _one_of(charsets.EVERYTHING ^ (0 if flags.dot_matches_newline else _NEWLINE))
        if self.take(r"\["):
            return _one_of(self._class(flags))
        if flags.ignore_case and not self.oniguruma and self.peek(r"\\[pP]"):
            raise self.unsupported("a Unicode property that ignores case")
        if (members := self.named_class(in_brackets=False)) is not None:
            return _one_of(members)
        character = chr(self.literal())
        if not flags.ignore_case:
            return _one_of(charsets.of(character))
        self._folded_run = self._folded_run[-2:] + character.casefold()
        if self.oniguruma and self._folded_run.endswith(tuple(charsets.long_foldings().values())):
            raise self.unsupported("letters that ignore case and fold to or from several, as ss and ß do")
        return _one_of(charsets.with_case_variants(charsets.of(character)))

    def _class(self, flags: _Flags) -> int:
        members, negated = self.bracketed(plain=flags.ignore_case)
        if flags.ignore_case:
            members = charsets.with_case_variants(members)
            if self.oniguruma and not negated and members & charsets.of(charsets.long_foldings()):
                raise self.unsupported("a class that ignores case and has letters that fold to several")
        return members ^ charsets.EVERYTHING if negated else members

    def _anchor(self, anchor: str, flags: _Flags) -> Fragment:
        match anchor:
            case "^" if flags.line_anchors:
                # Oniguruma sees no line after a final newline.
                return _assertion(r"\A|(?<=", _NEWLINE, r")(?!\Z)" if self.oniguruma else ")")
            case "$" if flags.line_anchors:
                return _assertion(r"\Z|(?=", _NEWLINE, ")")
            case "^" | r"\A":
                return _assertion(r"\A")
            case "$" | r"\z":
                return _assertion(r"\Z")
            case r"\Z" if self.oniguruma:
                return _assertion("(?=", _NEWLINE, r"?\Z)")
            case r"\G" if self.oniguruma:
                return _assertion(r"\G")
            case r"\b" | r"\B":
                word = charsets.shorthand("w", self.oniguruma, in_brackets=False)
                after_word, after_other = ("(?!", "(?=") if anchor == r"\b" else ("(?=", "(?!")
                return _assertion(
                    "(?<=", word, ")", after_word, word, ")|(?<!", word, ")", after_other, word, ")"
                )
        raise self.unsupported(f"the anchor {anchor}")

    def _group(self, flags: _Flags) -> Fragment:
        """After "(". Nothing refers back to a group, so none needs to capture."""
        at_start = self.position == 1
        self.open()
        opening = "(?:"
        if found := self.take(r"\?(?:[:=!>]|<[=!])"):
            opening = "(" + found[0]
        elif found := self.take(r"\?([a-z]+|(?=-))(?:-([a-z]+))?([:)])"):
            flags = self._with_flags(self._with_flags(flags, found[1], True), found[2] or "", False)
            if found[3] == ")":
                # Oniguruma applies them to the rest of the enclosing group as one, | included.
                if not (self.oniguruma or at_start):
                    raise self.unsupported("flags without a group after the start")
                return self._alternatives(flags).wrapped(opening)
        elif not self.take(r"\?<[A-Za-z][A-Za-z0-9_]*>") and (found := self.peek(r"[?*].?")):
            raise self.unsupported(f"the group ({found[0]}")
        else:
            self._captures += 1
        captures_before = self._captures
        inner = self._alternatives(flags)
        self.close(")")
        if opening.startswith("(?<") and (inner.asserts or inner.may_be_empty):
            raise self.unsupported("a look-behind that can be empty or holds an assertion")
        if opening == "(?<!" and self._captures > captures_before:
            raise self.unsupported("a capturing group in a negative look-behind")
        group = inner.wrapped(opening)
        group.asserts |= opening != "(?:"
        group.may_be_empty |= opening not in ("(?:", "(?>")
        return group

    def _with_flags(self, flags: _Flags, letters: str, on: bool) -> _Flags:
        names = {"i": "ignore_case", "m": "dot_matches_newline"}
        if not self.oniguruma:
            names |= {"m": "line_anchors", "s": "dot_matches_newline"}
        if unknown := set(letters) - set(names):
            raise self.unsupported(f"the flag (?{min(unknown)})")
        return replace(flags, **{names[letter]: on for letter in letters})
