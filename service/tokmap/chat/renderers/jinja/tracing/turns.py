"""Works out the borders of a prompt's turns, and the parts that the model would have written.

It starts from the message that the template's loops were at, and corrects that with the template's markers.
"""

import bisect
import re
from collections.abc import Iterable
from operator import itemgetter
from typing import Any

from tokmap._kernels import passage_tenant, usual_answers
from tokmap.chat.renderer import Message, Trace
from tokmap.chat.renderers.jinja.program import Program
from tokmap.chat.renderers.jinja.tracing import markers as learning
from tokmap.chat.renderers.jinja.tracing.markers import MARKER, STAND_INS, Markers
from tokmap.chat.renderers.jinja.tracing.notes import Noter
from tokmap.chat.tracing.origins import texts
from tokmap.chat.tracing.trace import claim

# How many sets of a template's arguments have their markers kept, and how long a set may be.
_MOST_KEPT, _MOST_ARGUMENTS = 32, 4096
# Enough of a message's text to find it, if the template has changed some other part.
_EXCERPT = 24
# How many messages at each end of a chat are looked for outside the loops. Templates put one or two there.
_MOST_UNLOOPED = 16
_INSTRUCTIONS = ("system", "developer")
_role = itemgetter("role")
_NEXT_MARKER = re.compile(rf"\s*(?:{MARKER.pattern})")


class Tracer:
    def __init__(self, source: str, program: Program) -> None:
        self._noter = Noter(source, program)
        self._writes_bos = "bos_token" in source
        self._markers: dict[tuple[bytes | None, str], Markers] = {}

    def trace(self, messages: list[Message], variables: dict[str, Any]) -> Trace:
        return _settled(self._noter.run(messages, variables), messages, self._markers_for(variables))

    def _markers_for(self, variables: dict[str, Any]) -> Markers:
        """They depend on arguments such as `enable_thinking`."""
        variables = {**variables, "add_generation_prompt": None}
        for name in STAND_INS:
            if variables.get(name):
                variables[name] = True
        _, arguments = key = passage_tenant.get(), repr(variables)
        if (markers := self._markers.get(key)) is None:
            variables |= {name: value for name, value in STAND_INS.items() if variables.get(name)}
            markers = learning.learn(self._noter.run, variables, self._writes_bos)
            if len(arguments) <= _MOST_ARGUMENTS:
                if len(self._markers) >= _MOST_KEPT:
                    self._markers = {}
                self._markers[key] = markers
        return markers


def _settled(trace: Trace, messages: list[Message], markers: Markers) -> Trace:
    """Most chats need few of the steps, and a short one would notice even their calls."""
    text, starts, owners = trace.text, trace.starts, trace.owners
    trace.unsampled = markers.problem
    begin = len(markers.bos) if text.startswith(markers.bos) else 0
    if begin and owners[0] >= 0:
        claim(trace, 0, begin, -1)
    if owners[-1] >= 0:
        _free_generation_prompt(trace, markers)
    if messages and messages[0]["role"] in _INSTRUCTIONS:
        _find_first_system(trace, messages[0], markers, begin)
    if (sampled := usual_answers(text, starts, owners, messages, markers)) is not None:
        trace.sampled = sampled
    else:
        roles = [*map(_role, messages), None]
        for order in range(len(owners) - 1, -1, -1), range(len(owners)):
            if (run := next((run for run in order if roles[owners[run]] == "user"), None)) is not None:
                _free_preamble(trace, run, messages[owners[run]], markers)
        if len({-1, *owners}) <= len(messages):
            _find_unlooped(trace, messages, roles, markers, begin)
        _find_sampled(trace, roles, markers)
    # A chat that is over may end with EOS, after the last turn's own marker.
    is_eos = owners[-1] < 0 and text[starts[-1] :] == markers.eos
    if is_eos and trace.sampled and owners[-2] >= 0 and messages[owners[-2]]["role"] == "assistant":
        del starts[-1], owners[-1]
        trace.sampled[-1] = len(text)
    return trace


def _early_header(trace: Trace, run: int, markers: Markers) -> int:
    """Where an assistant's header starts at the end of this run, or else that end."""
    stop = trace.stop(run)
    reach = max(stop - len(markers.generation_prompt) - _EXCERPT, trace.starts[run] + 1)
    found = trace.text.rfind(markers.early_header, reach, stop + len(markers.early_header))
    return stop if found < 0 else found


def _free_generation_prompt(trace: Trace, markers: Markers) -> None:
    """Some templates write it with the last message."""
    text, cue = trace.text, markers.generation_prompt
    if text.endswith(cue, trace.starts[-1] + 1) and cue.strip():
        claim(trace, len(text) - len(cue), len(text), -1)
    elif markers.early_header and (start := _early_header(trace, len(trace.starts) - 1, markers)) < len(text):
        claim(trace, start, len(text), -1)


def _free_preamble(trace: Trace, run: int, message: Message, markers: Markers) -> None:
    """A default system prompt, or the tools, may be written with the first or the last user's message."""
    text, start, header = trace.text, trace.starts[run], markers.user_header
    found = text.find(header, start, trace.stop(run))
    if found <= start or (before := text[start:found]).isspace():
        return
    # In a turn that has no header of its own, that one may have been typed.
    for own in texts(message):
        typed, is_typed, _ = own.partition(header)
        if is_typed and typed and before.endswith(typed):
            return
    claim(trace, start, found, -1)


def _find_first_system(trace: Trace, message: Message, markers: Markers, begin: int) -> None:
    """A short way for the usual case of `_find_unlooped`: its text is in the prompt's first turn."""
    text, starts, owners, content = trace.text, trace.starts, trace.owners, message.get("content")
    if 0 in owners:
        run = owners.index(0)
        # A template that writes it before its loop may still write a blank for it there.
        if text[starts[run] : trace.stop(run)].isspace():
            owners[run] = -1
        return
    if type(content) is not str or len(owners) < 2 or owners[0] >= 0 or owners[1] < 0:
        return
    end = markers.end.search(text, begin, starts[1]) if markers.end else None
    stop, content = end.end() if end else starts[1], content.strip()
    if markers.turns_before_system or not content or text.find(content, begin, stop) < 0:
        return
    if stop < starts[1]:
        starts.insert(1, stop)
        owners.insert(1, -1)
    if begin:
        starts.insert(1, begin)
    owners[:1] = (-1, 0) if begin else (0,)


def _find_unlooped(
    trace: Trace, messages: list[Message], roles: list[Any], markers: Markers, begin: int
) -> None:
    """A message that is written before or after the loops gets the whole turn that its text is in."""
    missing = sorted({*range(len(messages))}.difference(trace.owners))
    del missing[_MOST_UNLOOPED:-_MOST_UNLOOPED]
    for index in missing:
        if own := texts(messages[index]) or _called(messages[index]):
            for run in _free_runs(trace.owners, index, roles):
                start, stop = max(trace.starts[run], begin), trace.stop(run)
                if turn := _turn_with(trace.text, start, stop, roles[index], own, markers):
                    claim(trace, turn[0], turn[1], index)
                    break


def _called(message: Message) -> list[str]:
    functions = (call.get("function") for call in message.get("tool_calls") or () if isinstance(call, dict))
    return [
        name for each in functions if isinstance(each, dict) and isinstance(name := each.get("name"), str)
    ]


def _free_runs(owners: list[int], index: int, roles: list[Any]) -> Iterable[int]:
    """The runs of no message that this one could be in. Only a system message may be out of order."""
    if roles[index] in _INSTRUCTIONS:
        return (run for run, owner in enumerate(owners) if owner < 0)
    runs = []
    for run, owner in enumerate(owners):
        if owner < 0:
            runs.append(run)
        elif roles[owner] not in _INSTRUCTIONS:
            if owner > index:
                break
            runs.clear()
    return runs


def _turn_with(
    text: str, start: int, stop: int, role: str, own: list[str], markers: Markers
) -> tuple[int, int] | None:
    edges = [start, *map(re.Match.end, markers.end.finditer(text, start, stop) if markers.end else ()), stop]
    # A short text may also be found in what the template says itself.
    if role in _INSTRUCTIONS:
        likely = edges[min(markers.turns_before_system, len(edges) - 2)]
    else:
        likely = start if role == "assistant" else max(text.find(markers.user_header, start, stop), start)
    first = own[0]
    for needle in first, first[:_EXCERPT], first[-_EXCERPT:]:
        if (found := text.find(needle, likely, stop)) >= 0 or (found := text.find(needle, start, stop)) >= 0:
            last = found + len(needle)
            if len(own) > 1:
                last = max(text.find(own[-1], found, stop) + len(own[-1]), last)
            after = bisect.bisect_left(edges, last, 0, len(edges) - 1)
            return edges[bisect.bisect_right(edges, found) - 1], edges[after]
    return None


def _find_sampled(trace: Trace, roles: list[Any], markers: Markers) -> None:
    text, starts, owners, sampled = trace.text, trace.starts, trace.owners, trace.sampled
    headers, closer, blanks = markers.headers, markers.closer, markers.blanks
    starts.append(len(text))
    for run, owner in enumerate(owners):
        if roles[owner] != "assistant":
            continue
        start = looped = starts[run]
        stop = starts[run + 1]
        if markers.early_header and run and roles[owners[run - 1]] != "assistant":
            start = starts[run] = _early_header(trace, run - 1, markers)
        for header, length in headers:
            if text.startswith(header, start, stop):
                start += length
                break
        else:
            start = _after_header(text, start, stop, markers)
        if start < looped:
            start = looped
        if blanks >= 0 and text.endswith(closer, start, stop):
            stop -= blanks
        else:
            stop = _unusual_end(trace, run, start, roles, markers)
        if start < stop:
            sampled += start, stop
    starts.pop()


def _after_header(text: str, start: int, stop: int, markers: Markers) -> int:
    """For a turn that does not start as usual. Blanks may come first, or what ends the turn before."""
    reach = min(start + 2 * _EXCERPT, stop)
    for header, length in markers.headers:
        indent = len(header) - len(header.lstrip())
        found = text.find(header[indent:], start, min(reach + len(header), stop))
        if found >= 0 and not MARKER.sub("", text[start:found]).strip(" \n\t]"):
            return found + length - indent
    return start


def _unusual_end(trace: Trace, run: int, start: int, roles: list[Any], markers: Markers) -> int:
    """Where the model stops in a turn without an answer's closer. That may be in the next run."""
    text, starts, owners = trace.text, trace.starts, trace.owners
    stop = starts[run + 1]
    said = text[start:stop].rstrip()
    follows = roles[owners[run + 1]] if run + 1 < len(owners) else None
    if follows != "assistant" and (
        marker := _NEXT_MARKER.match(text, stop, starts[min(run + 2, len(owners))])
    ):
        name = marker[0].lstrip()
        # With no closer at all, the model stops by writing the next turn's first marker.
        is_end = (follows and markers.blanks < 0) or name in (markers.call_end, markers.eos)
        if is_end and not said.endswith(name):
            starts[run + 1] = marker.end()
            return marker.end()
    return start + len(said) if markers.blanks >= 0 else stop
