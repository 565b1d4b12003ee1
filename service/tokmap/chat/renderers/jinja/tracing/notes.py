"""Runs a template, and notes which message its loops were at when it wrote each part of the text."""

import itertools
import re
from collections.abc import Iterable
from typing import Any

from jinja2 import nodes

from tokmap.chat.renderer import Message, Trace
from tokmap.chat.renderers.jinja.compiled.meter import Meter
from tokmap.chat.renderers.jinja.compiled.statements import compile_tree
from tokmap.chat.renderers.jinja.program import AMPLE, Program
from tokmap.chat.renderers.jinja.sandbox import ENVIRONMENT
from tokmap.chat.renderers.jinja.tracing import rewriting
from tokmap.chat.tracing.origins import matched
from tokmap.errors import InputError
from tokmap.lazy import cached_property

# In a note, in place of a message's index.
_OPENS_TAG, _CLOSES_TAG = -2, -3
# Unicode keeps these two characters for a program's own use.
_MARK = "\ufdd0{}\ufdd1"
_MARKS = re.compile(_MARK.format(r"(-?\d{1,9})"))


class _Notes:
    """What a rewritten template calls. It notes how many pieces had been written, and what follows them."""

    def __init__(self, messages: list[Message], out: list[str]) -> None:
        self._out, self._indices = out, dict(zip(map(id, messages), itertools.count()))
        # After the given messages, those that the template made itself.
        self.messages = messages.copy()
        self.places: list[int] = []
        self.notes: list[int] = []
        self._current = self._outer = -1
        self._outers: list[int] = []

    def enter(self) -> str:
        self._outers.append(self._outer)
        self._outer = self._current
        return ""

    def visit(self, item: object) -> str:
        index = self._indices.get(id(item))
        if index is None:
            if type(item) is not dict or "role" not in item:
                return ""
            index = self._indices[id(item)] = len(self.messages)
            self.messages.append(item)
        # A loop within a turn that goes back to earlier messages only looks something up.
        self._current = index = index if index > self._outer else self._outer
        return self._note(index)

    def leave(self) -> str:
        outer, self._outer = self._outer, self._outers.pop()
        if outer == self._current:
            return ""
        self._current = outer
        return self._note(outer)

    def open_tag(self) -> str:
        return self._note(_OPENS_TAG)

    def close_tag(self) -> str:
        return self._note(_CLOSES_TAG)

    def _note(self, note: int) -> str:
        self.places.append(len(self._out))
        self.notes.append(note)
        return ""


class _NotesInText(_Notes):
    """Its notes are marks in the text."""

    def begin(self) -> str:
        """Jinja starts again where the compiled template gave up."""
        self._current, self._outer, self._outers = -1, -1, []
        return ""

    def repeat(self) -> str:
        return self._note(self._current) if self._current >= 0 or not self._outers else ""

    def _note(self, note: int) -> str:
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
            notes = _Notes(messages, meter.out)
            try:
                text = "".join(self._direct(messages, {**variables, rewriting.NOTES: notes}, meter))
            except Exception:
                pass  # The template as it was given decides.
            else:
                before = [0, *itertools.accumulate(map(len, meter.out))]
                trace = self._trace(text, map(before.__getitem__, notes.places), notes, messages)
                if max(trace.owners) >= 0:
                    return trace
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
        places = _ends(parts[::2], text)
        notes.notes = [*map(int, parts[1::2])]
        if places is None or not all(_CLOSES_TAG <= note < len(notes.messages) for note in notes.notes):
            problem = "the template builds its text in a way that tokmap cannot follow"
            return Trace(text, [0], [-1], [], problem=problem)
        return self._trace(text, places[:-1], notes, messages)

    @cached_property
    def _marking(self) -> Program:
        def parse() -> nodes.Template:
            tree: nodes.Template = rewriting.Rewriter(in_text=True).visit(ENVIRONMENT.parse(self._source))
            tree.set_lineno(1).set_environment(ENVIRONMENT)
            return tree

        return Program(parse(), parse)

    def _trace(self, text: str, places: Iterable[int], notes: _Notes, messages: list[Message]) -> Trace:
        # Of the notes at one place, the last counts.
        if self._has_tags:
            noted = [*zip(places, notes.notes, strict=True)]
            runs = {0: -1} | {place: note for place, note in noted if note >= -1}
        else:
            runs = {0: -1}
            runs.update(zip(places, notes.notes, strict=True))
        if text:
            runs.pop(len(text), None)
        trace = Trace(text, [*runs], [*runs.values()], [], _tagged(noted) if self._has_tags else None)
        if len(notes.messages) > len(messages):
            _match_made(trace, notes.messages, len(messages))
        return trace


def _tagged(noted: list[tuple[int, int]]) -> list[int]:
    edges, depth = [], 0
    for place, note in noted:
        if note == _OPENS_TAG:
            if not depth:
                edges.append(place)
            depth += 1
        elif note == _CLOSES_TAG and depth:
            depth -= 1
            if not depth:
                edges.append(place)
    return edges[: len(edges) // 2 * 2]


def _match_made(trace: Trace, messages: list[Message], given: int) -> None:
    """Some templates loop over a list of their own, in which they have merged or converted messages."""
    written = [*dict.fromkeys(owner for owner in trace.owners if owner >= 0)]
    found = matched([messages[owner] for owner in written], messages[:given])
    origin = {owner: each for owner, each in zip(written, found, strict=True) if owner >= given}
    trace.owners = [origin.get(owner, owner) for owner in trace.owners]


def _ends(parts: list[str], text: str) -> list[int] | None:
    """Where each part ends in the text, if they make it up. A mark may have saved blanks from a trim."""
    ends, at = [], 0
    for part in parts:
        for form in (part, part.rstrip(), part.lstrip(), part.strip()):
            if text.startswith(form, at):
                at += len(form)
                break
        else:
            return None
        ends.append(at)
    return ends if at == len(text) else None
