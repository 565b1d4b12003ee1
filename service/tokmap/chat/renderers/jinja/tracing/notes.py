"""Runs a template, and notes which message its loops were at when it wrote each part of the text."""

import re
from typing import Any

from jinja2 import nodes

from tokmap._kernels import Notes, runs_of
from tokmap.chat.renderer import Message, Trace
from tokmap.chat.renderers.jinja.compiled.meter import Meter
from tokmap.chat.renderers.jinja.compiled.statements import compile_tree
from tokmap.chat.renderers.jinja.program import AMPLE, Program
from tokmap.chat.renderers.jinja.sandbox import ENVIRONMENT
from tokmap.chat.renderers.jinja.tracing import rewriting
from tokmap.chat.tracing.origins import matched
from tokmap.errors import InputError
from tokmap.lazy import cached_property

# Unicode keeps these two characters for a program's own use.
_MARK = "\ufdd0{}\ufdd1"
_MARKS = re.compile(_MARK.format(r"(-?\d{1,9})"))

_Runs = tuple[list[int], list[int], list[int]]


class _NotesInText(Notes):
    """Its notes are marks in the text."""

    def repeat(self) -> str:
        """The mark again, for a string that a loop adds to."""
        return self.note(self.current) if self.current >= 0 or not self.outers else ""

    def note(self, note: int) -> str:
        return _MARK.format(note)


class Noter:
    def __init__(self, source: str, program: Program) -> None:
        self._source, self._program = source, program
        tree = ENVIRONMENT.parse(source)
        self._has_tags = any(map(rewriting.is_tag, tree.find_all(nodes.CallBlock)))
        is_direct = not rewriting.has_buffered_tags(tree)
        self._direct = compile_tree(rewriting.Rewriter(in_text=False).visit(tree)) if is_direct else None

    def run(self, messages: list[Message], variables: dict[str, Any]) -> Trace:
        """Nothing of it is `sampled` yet."""
        if self._direct is not None:
            meter = Meter(AMPLE)
            notes = Notes(messages, meter.out)
            try:
                text = "".join(self._direct(messages, {**variables, rewriting.NOTES: notes}, meter))
            except Exception:
                pass  # The template as it was given decides.
            else:
                runs = runs_of(meter.out, notes.places, notes.notes)
                if runs[1] != [-1]:
                    return self._trace(text, runs, notes.messages, messages)
        return self._run_with_marks(messages, variables)

    def _run_with_marks(self, messages: list[Message], variables: dict[str, Any]) -> Trace:
        """For text that is built in macros or strings. Marks could change what a template does, so it runs
        once without them too, and they count only if the rest is the same."""
        text = "".join(self._program.run(messages, variables, None))
        notes = _NotesInText(messages, [])
        try:
            marked = "".join(self._marking.run(messages, {**variables, rewriting.NOTES: notes}, None))
        except InputError:
            marked = ""
        parts = _MARKS.split(marked)
        pieces, noted = _as_in(text, parts[::2]), [*map(int, parts[1::2])]
        if pieces is None or max(noted, default=-1) >= len(notes.messages):
            problem = "the template builds its text in a way that tokmap cannot follow"
            return Trace(text, [0], [-1], [], problem=problem)
        return self._trace(text, runs_of(pieces, [*range(1, len(pieces))], noted), notes.messages, messages)

    @cached_property
    def _marking(self) -> Program:
        def parse() -> nodes.Template:
            tree: nodes.Template = rewriting.Rewriter(in_text=True).visit(ENVIRONMENT.parse(self._source))
            tree.set_lineno(1).set_environment(ENVIRONMENT)
            return tree

        return Program(parse(), parse)

    def _trace(self, text: str, runs: _Runs, written: list[Message], given: list[Message]) -> Trace:
        starts, owners, edges = runs
        if len(written) > len(given):
            owners = _match_made(owners, written, given)
        return Trace(text, starts, owners, [], edges if self._has_tags else None)


def _match_made(owners: list[int], written: list[Message], given: list[Message]) -> list[int]:
    """Some templates loop over a list of their own, in which they have merged or converted messages."""
    in_order = [*dict.fromkeys(owner for owner in owners if owner >= 0)]
    found = matched([written[owner] for owner in in_order], given)
    origin = {owner: each for owner, each in zip(in_order, found, strict=True) if owner >= len(given)}
    return [origin.get(owner, owner) for owner in owners]


def _as_in(text: str, parts: list[str]) -> list[str] | None:
    """The parts, if they make up the text. A mark may have saved blanks that the template trims."""
    pieces, at = [], 0
    for part in parts:
        forms = (part, part.rstrip(), part.lstrip(), part.strip())
        if (piece := next((form for form in forms if text.startswith(form, at)), None)) is None:
            return None
        pieces.append(piece)
        at += len(piece)
    return pieces if at == len(text) else None
