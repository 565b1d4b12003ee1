"""A format's report, completed and put in terms of the caller's messages and of the whole prompt."""

import bisect
from collections.abc import Callable, Sequence

from tokmap.chat.renderer import Conversation, Message, Prompt, Renderer, Report, Trace
from tokmap.chat.tracing import marks
from tokmap.chat.tracing.origins import origins, side, texts
from tokmap.errors import UnsupportedError

# Enough of a template's text to find its start in the prompt.
_OPENING = 16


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
    if (indices := origins(report.messages or conversation.messages, messages)) is not None:
        indices.append(-1)
        trace.owners = [indices[owner] for owner in trace.owners]
    if report.trace and (len(prompt) != 1 or prompt[0] is not trace.text):
        _move_into(trace, spell(prompt), messages)
    if len(present := {-1, *trace.owners}) <= len(messages):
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
    pieces, starts, owners = [], [0], [-1]
    sampled: list[int] = []
    spelled: dict[int, str] = {}
    at = 0
    for span in marked:
        if not isinstance(span, int):
            piece = span if isinstance(span, str) else span[0]
        elif span >= 0:
            piece = spelled.get(span) or spelled.setdefault(span, spell([span]))
        else:
            if (span == marks.SAMPLED) != len(sampled) % 2:
                sampled.append(at)
            if span != marks.SAMPLED:
                if starts[-1] == at:
                    del starts[-1], owners[-1]
                starts.append(at)
                owners.append(marks.turn(span))
            continue
        prompt.append(span)
        pieces.append(piece)
        at += len(piece)
    return prompt, Trace("".join(pieces), starts, owners, sampled + [at] * (len(sampled) % 2))


def _move_into(trace: Trace, text: str, messages: Sequence[Message]) -> None:
    """An engine may put ids before a template's text, cut its end off, or add the start of the reply."""
    shift = max(text.find(trace.text[:_OPENING]), 0)
    end = min(len(trace.text) + shift, len(text))
    kept = bisect.bisect_left(trace.starts, end - shift) or 1
    trace.text = text
    trace.starts = [0] * bool(shift) + [start + shift for start in trace.starts[:kept]]
    trace.owners = [-1] * bool(shift) + trace.owners[:kept]
    trace.sampled = [min(edge + shift, end) for edge in trace.sampled]
    if trace.tagged is not None:
        trace.tagged = [min(edge + shift, end) for edge in trace.tagged]
    if end == len(text):
        return
    claim(trace, end, len(text), -1)
    last = len(messages) - 1
    if last not in trace.owners and side(messages[last]) == "assistant" and (own := texts(messages[last])):
        stop = text.rfind(own[-1], end) + len(own[-1])
        if stop > end:
            stop = stop if text[stop:].strip() else len(text)
            claim(trace, end, stop, last)
            for edges in (trace.sampled, trace.tagged):
                if edges is not None:
                    edges += end, stop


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
