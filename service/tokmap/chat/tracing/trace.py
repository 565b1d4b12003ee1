"""Renders a conversation with tracing on, and tells which of the caller's messages each part belongs to.

A format reports only on the messages that it was given. This adds what the engine did before and after.
"""

import bisect
from collections.abc import Callable, Sequence
from typing import Any

from tokmap._kernels import runs_of
from tokmap.chat.renderer import Conversation, Message, Prompt, Renderer, Report, Trace
from tokmap.chat.tracing import marks
from tokmap.chat.tracing.origins import origins, side, texts
from tokmap.errors import UnsupportedError

# How much of a template's text is looked for in the prompt: more than a BOS, unless its end was changed.
_OPENINGS = (1024, 64, 16)
# To `runs_of`, the start and the end of a stretch that the model wrote.
_OPENS, _CLOSES = -2, -3


def of(
    renderer: Renderer,
    conversation: Conversation,
    messages: Sequence[Message],
    spell: Callable[[Prompt], str],
) -> tuple[Prompt, Trace]:
    """The engine made the trusted `conversation` of `messages`. `spell` gives the text of spans and ids."""
    conversation.report = report = Report()
    prompt, trace = renderer.render(conversation), report.trace
    if trace is None:
        marked, (prompt, trace) = prompt, _from_marks(prompt, spell)
        if len(marked) == len(prompt):
            raise UnsupportedError(
                f"the {renderer.name} format does not say which message a token belongs to"
            )
    written = report.messages or conversation.messages
    if (indices := origins(written, messages)) is not None:
        if indices and indices[-1] >= 0 and side(messages[indices[-1]]) == "assistant" != side(written[-1]):
            trace.problem = "the engine turns the last message, which is the assistant's, into the user's"
        indices.append(-1)
        trace.owners = [indices[owner] for owner in trace.owners]
    if report.trace and (len(prompt) != 1 or prompt[0] is not trace.text):
        _move_into(trace, spell(prompt))
    if len(present := {-1, *trace.owners}) <= len(messages):
        last = len(messages) - 1
        if last not in present and side(messages[last]) == "assistant" and _find_prefill(trace, messages):
            present.add(last)
        _find_merged(trace, messages, present)
    return prompt, trace


def claim(trace: Trace, start: int, stop: int, owner: int) -> None:
    """Gives a stretch of the text to another message."""
    starts, owners = trace.starts, trace.owners
    first, last = bisect.bisect_left(starts, start), bisect.bisect_right(starts, stop)
    if stop < len(trace.text):
        starts[first:last], owners[first:last] = (start, stop), (owner, owners[last - 1])
    else:
        starts[first:], owners[first:] = (start,), (owner,)


def _from_marks(marked: Prompt, spell: Callable[[Prompt], str]) -> tuple[Prompt, Trace]:
    prompt: Prompt = []
    pieces: list[str] = []
    spelled: dict[int, str] = {}
    # For each mark, how many pieces come before it, and what it says.
    places, notes, is_sampled = [], [], False
    span: Any
    for span in marked:
        if type(span) is not int:
            pieces.append(span if isinstance(span, str) else span[0])
        elif span in spelled:
            pieces.append(spelled[span])
        elif span >= 0:
            pieces.append(spelled.setdefault(span, spell([span])))
        else:
            if is_sampled:
                places.append(len(pieces))
                notes.append(_CLOSES)
            is_sampled = span == marks.SAMPLED
            places.append(len(pieces))
            notes.append(_OPENS if is_sampled else marks.turn(span))
            continue
        prompt.append(span)
    if is_sampled:
        places.append(len(pieces))
        notes.append(_CLOSES)
    return prompt, Trace("".join(pieces), *runs_of(pieces, places, notes))


def _move_into(trace: Trace, text: str) -> None:
    """An engine may put ids before a template's text, cut its end off, or add the start of the reply."""
    shift = next((found for size in _OPENINGS if (found := text.find(trace.text[:size])) >= 0), 0)
    end = min(len(trace.text) + shift, len(text))
    kept = bisect.bisect_left(trace.starts, end - shift) or 1
    trace.text = text
    trace.starts = [0] * bool(shift) + [start + shift for start in trace.starts[:kept]]
    trace.owners = [-1] * bool(shift) + trace.owners[:kept]
    trace.sampled = [min(edge + shift, end) for edge in trace.sampled]
    if trace.tagged is not None:
        trace.tagged = [min(edge + shift, end) for edge in trace.tagged]
    if end < len(text):
        claim(trace, end, len(text), -1)


def _find_prefill(trace: Trace, messages: Sequence[Message]) -> bool:
    """An engine may take the assistant's last message out, and put its text after the generation prompt."""
    text, own = trace.text, texts(messages[-1])
    if not own or trace.owners[-1] >= 0 or (stop := text.rfind(own[-1], trace.starts[-1])) < 0:
        return False
    stop += len(own[-1])
    stop = stop if text[stop:].strip() else len(text)
    content = messages[-1]["content"]
    first = content if isinstance(content, str) else own[0]
    if (start := text.rfind(first, trace.starts[-1], stop)) < 0:
        start = max(text.rfind(own[0], trace.starts[-1], stop), trace.starts[-1])
    claim(trace, start, stop, len(messages) - 1)
    for edges in (trace.sampled, trace.tagged):
        if edges is not None:
            edges += start, stop
    return True


def _find_merged(trace: Trace, messages: Sequence[Message], present: set[int]) -> None:
    """A message without a turn was dropped, or is written in another's. There it gets its own text."""
    sides = [*map(side, messages)]
    users = [at for at, each in enumerate(sides) if each == "user" and at in present]
    systems = [at for at, each in enumerate(sides) if each == "system" and at in present]
    asked = [at for at in users if messages[at].get("role") == "user"]
    runs: dict[int, list[tuple[int, int]]] = {}
    for run, owner in enumerate(trace.owners):
        runs.setdefault(owner, []).append((trace.starts[run], trace.stop(run)))
    hosts = {at: _Host(trace.text, runs[at], texts(messages[at])) for at in present - {-1}}
    ordered = sorted(hosts)
    for at, message in enumerate(messages):
        if at in present:
            continue
        if sides[at] == "system":
            candidates = systems[:1] + asked[:1] + asked[-1:]
            candidates += asked[bisect.bisect(asked, at) :][:1]
        else:
            place = bisect.bisect(ordered, at)
            candidates = [each for each in ordered[max(place - 1, 0) : place + 1] if sides[each] == sides[at]]
        for text in texts(message):
            for host in candidates:
                if (start := hosts[host].take(text, comes_before=at < host)) >= 0:
                    claim(trace, start, start + len(text), at)
                    break


class _Host:
    """A turn that may hold the texts of other messages. No character is given out twice."""

    def __init__(self, text: str, runs: list[tuple[int, int]], own: list[str]) -> None:
        self._text, self._runs, self._own = text, runs, own
        # The stretches that are still free, before the host's own text and after it.
        self._free: tuple[list[tuple[int, int]], list[tuple[int, int]]] | None = None

    def take(self, text: str, comes_before: bool) -> int:
        """Where the text is, or -1."""
        if self._free is None:
            self._free = self._around_own(comes_before)
        before, after = self._free
        for stretches in (before, after) if comes_before else (after, before):
            # The place nearest to the host's own text, since a short one may be in a marker too.
            find = self._text.rfind if stretches is before else self._text.find
            for at in range(len(stretches) - 1, max(len(stretches) - 3, 0) - 1, -1):
                start, stop = stretches[at]
                if (found := find(text, start, stop)) >= 0:
                    stretches[at : at + 1] = (start, found), (found + len(text), stop)
                    return found
        return -1

    def _around_own(self, is_last: bool) -> tuple[list[tuple[int, int]], list[tuple[int, int]]]:
        start, stop = max(self._runs, key=lambda run: run[1] - run[0])
        own = self._own[0] if self._own else ""
        found = (self._text.rfind if is_last else self._text.find)(own, start, stop)
        return ([], [(start, stop)]) if found < 0 else ([(start, found)], [(found + len(own), stop)])
