"""Parses a pattern into a tree, with every character set spelled out."""

from dataclasses import dataclass, replace

from tokmap.errors import UnsupportedError
from tokmap.patterns import charsets, tree
from tokmap.patterns.scanner import Scanner
from tokmap.patterns.tree import Ahead, Anchor, Behind, Chars, choice, series

_MAX_SIZE = 20_000
_NEWLINE = Chars(charsets.of("\n"))
_INTERVAL = r"\{(?=,?[0-9])([0-9]*)(,?)([0-9]*)\}"
_SYMBOLS = {"?": (0, 1), "*": (0, None), "+": (1, None)}


@dataclass
class Fragment:
    """A subpattern, and what decides whether it may be repeated."""

    node: tree.Node
    may_be_empty: bool = True
    # Whether it holds an anchor, a look-around or an atomic group.
    asserts: bool = False
    ends_lazily: bool = False
    # The engine unrolls counted repeats, so this counts each copy.
    size: int = 0


@dataclass(frozen=True)
class _Flags:
    ignore_case: bool = False
    dot_matches_newline: bool = False
    line_anchors: bool = False


def _one_of(members: int) -> Fragment:
    return Fragment(Chars(members), may_be_empty=False, size=1)


def _assertion(node: tree.Node) -> Fragment:
    return Fragment(node, asserts=True, size=1)


def _joined(fragments: list[Fragment], kind: type[tree.Series | tree.Choice]) -> Fragment:
    return Fragment(
        fragments[0].node if len(fragments) == 1 else kind(tuple(fragment.node for fragment in fragments)),
        may_be_empty=(any if kind is tree.Choice else all)(fragment.may_be_empty for fragment in fragments),
        asserts=any(fragment.asserts for fragment in fragments),
        ends_lazily=any(fragment.ends_lazily for fragment in fragments),
        size=sum(fragment.size for fragment in fragments),
    )


def parse(pattern: str, dialect: str) -> Fragment:
    if dialect not in ("oniguruma", "tiktoken"):
        raise UnsupportedError(f"the regex dialect {dialect!r} is not supported")
    return _Parser(pattern, oniguruma=dialect == "oniguruma").parse()


class _Parser(Scanner):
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
        whole = _joined(branches, tree.Choice)
        if whole.size > _MAX_SIZE:
            raise self.unsupported(f"repeats that add up to more than {_MAX_SIZE} characters")
        return whole

    def _sequence(self, flags: _Flags) -> Fragment:
        items = []
        while not self.peek(r"[|)]|\Z"):
            items.append(self._repeated(self._atom(flags)))
        return _joined(items, tree.Series)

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
            repeat = tree.Repeat(atom.node, least, most, lazy)
            atom.node = tree.Atomic(repeat) if possessive else repeat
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
            return _assertion(self._anchor(found[0], flags))
        if self.take(r"\."):
            return _one_of(charsets.EVERYTHING ^ (0 if flags.dot_matches_newline else _NEWLINE.members))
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

    def _anchor(self, anchor: str, flags: _Flags) -> tree.Node:
        match anchor:
            case "^" if flags.line_anchors:
                # Oniguruma sees no line after a final newline.
                more = [Ahead(Anchor.TEXT_END, negated=True)] if self.oniguruma else []
                return choice(Anchor.TEXT_START, series(Behind(_NEWLINE), *more))
            case "$" if flags.line_anchors:
                return choice(Anchor.TEXT_END, Ahead(_NEWLINE))
            case "^" | r"\A":
                return Anchor.TEXT_START
            case "$" | r"\z":
                return Anchor.TEXT_END
            case r"\Z" if self.oniguruma:
                return Ahead(series(tree.Repeat(_NEWLINE, 0, 1), Anchor.TEXT_END))
            case r"\G" if self.oniguruma:
                return Anchor.SEARCH_START
            case r"\b" | r"\B":
                word = Chars(charsets.shorthand("w", self.oniguruma, in_brackets=False))
                return choice(
                    series(Behind(word), Ahead(word, negated=anchor == r"\b")),
                    series(Behind(word, negated=True), Ahead(word, negated=anchor == r"\B")),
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
                return self._alternatives(flags)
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
        if opening == "(?>":
            return replace(inner, node=tree.Atomic(inner.node), asserts=True)
        if opening != "(?:":
            look = Behind if "<" in opening else Ahead
            return replace(inner, node=look(inner.node, "!" in opening), asserts=True, may_be_empty=True)
        return inner

    def _with_flags(self, flags: _Flags, letters: str, on: bool) -> _Flags:
        names = {"i": "ignore_case", "m": "dot_matches_newline"}
        if not self.oniguruma:
            names |= {"m": "line_anchors", "s": "dot_matches_newline"}
        if unknown := set(letters) - set(names):
            raise self.unsupported(f"the flag (?{min(unknown)})")
        return replace(flags, **{names[letter]: on for letter in letters})
