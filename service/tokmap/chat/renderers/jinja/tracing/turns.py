"""From where a template's loops were to where its turns are, and which parts of them are the model's."""

import bisect
import itertools
import re
from typing import Any

from tokmap._kernels import passage_tenant
from tokmap.chat.renderer import Message, Trace
from tokmap.chat.renderers.jinja.program import Program
from tokmap.chat.renderers.jinja.tracing import markers as learning
from tokmap.chat.renderers.jinja.tracing.markers import MARKER, STAND_INS, Markers
from tokmap.chat.renderers.jinja.tracing.notes import Noter
from tokmap.chat.tracing.origins import side, texts
from tokmap.chat.tracing.trace import claim

# How many sets of a template's arguments have their markers kept, and how long a set may be.
_MOST_KEPT, _MOST_ARGUMENTS = 32, 4096
# Enough of a message's text to find it, if the template has changed some other part.
_EXCERPT = 24
# Templates write one or two messages outside their loops, and each costs a pass over the prompt.
_MOST_UNLOOPED = 64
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
        given = [name for name in STAND_INS if variables.get(name)]
        variables = variables | dict.fromkeys(given, True)
        variables["add_generation_prompt"] = None
        _, arguments = key = passage_tenant.get(), repr(variables)
        if (markers := self._markers.get(key)) is None:
            variables |= {name: STAND_INS[name] for name in given}
            markers = learning.learn(self._noter.run, variables, self._writes_bos)
            if len(arguments) <= _MOST_ARGUMENTS:
                if len(self._markers) >= _MOST_KEPT:
                    self._markers = {}
                self._markers[key] = markers
        return markers


def _settled(trace: Trace, messages: list[Message], markers: Markers) -> Trace:
    text = trace.text
    if markers.bos and text.startswith(markers.bos):
        claim(trace, 0, len(markers.bos), -1)
    _free_generation_prompt(trace, markers)
    _free_preambles(trace, messages, markers)
    # A template that writes the system message before its loop may still write a blank for it there.
    for run, owner in enumerate(trace.owners[:4]):
        if (
            owner >= 0
            and side(messages[owner]) == "system"
            and text[trace.starts[run] : trace.stop(run)].isspace()
        ):
            trace.owners[run] = -1
    present = set(trace.owners)
    if len(present) - (-1 in present) < len(messages):
        _find_unlooped(trace, messages, present, markers)
    trace.problem = trace.problem or markers.problem
    _find_sampled(trace, messages, markers)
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
    if trace.owners[-1] < 0:
        return
    if cue.strip() and text.endswith(cue, trace.starts[-1] + 1):
        claim(trace, len(text) - len(cue), len(text), -1)
    elif markers.early_header and (start := _early_header(trace, len(trace.starts) - 1, markers)) < len(text):
        claim(trace, start, len(text), -1)


def _free_preambles(trace: Trace, messages: list[Message], markers: Markers) -> None:
    """A default system prompt, or the tools, may be written with the first or the last user's message."""
    text, owners, header = trace.text, trace.owners, markers.user_header
    for order in (reversed(range(len(owners))), range(len(owners))) if header else ():
        for run in order:
            if owners[run] >= 0 and messages[owners[run]]["role"] == "user":
                start = trace.starts[run]
                found = text.find(header, start, trace.stop(run))
                if found > start and _is_preamble(text[start:found], messages[owners[run]]):
                    claim(trace, start, found, -1)
                break


def _is_preamble(text: str, message: Message) -> bool:
    """Not if the header that follows it was typed, in a turn that has no header of its own."""
    return not text.isspace() and not any(
        len(text) >= len(before := own.partition("<")[0]) > 0 and text.endswith(before)
        for own in texts(message)
    )


def _find_unlooped(trace: Trace, messages: list[Message], present: set[int], markers: Markers) -> None:
    """A message that is written before or after the loops gets the whole turn that its text is in."""
    looped = [index for index in present if index >= 0 and side(messages[index]) != "system"]
    first, last = min(looped, default=len(messages)), max(looped, default=-1)
    missing = (
        index
        for index, message in enumerate(messages)
        if index not in present and (not first < index < last or side(message) == "system")
    )
    for index in itertools.islice(missing, _MOST_UNLOOPED):
        message = messages[index]
        if not (own := texts(message) or _called(message)):
            continue
        for run in _free_runs(trace, index, messages):
            start, stop = trace.starts[run], trace.stop(run)
            is_bos = not run and stop == len(markers.bos) and trace.text.startswith(markers.bos)
            if not is_bos and (turn := _turn_with(trace.text, start, stop, message, own, markers)):
                claim(trace, *turn, index)
                break


def _called(message: Message) -> list[str]:
    functions = (call.get("function") for call in message.get("tool_calls") or () if isinstance(call, dict))
    return [
        name for each in functions if isinstance(each, dict) and isinstance(name := each.get("name"), str)
    ]


def _free_runs(trace: Trace, index: int, messages: list[Message]) -> list[int]:
    """The runs of no message that this one could be in. Only a system message may be out of order."""
    keeps_order = side(messages[index]) != "system"
    runs = []
    for run, owner in enumerate(trace.owners):
        if owner < 0:
            runs.append(run)
        elif keeps_order and side(messages[owner]) != "system":
            if owner > index:
                break
            runs.clear()
    return runs


def _turn_with(
    text: str, start: int, stop: int, message: Message, own: list[str], markers: Markers
) -> tuple[int, int] | None:
    ends = [end.end() for end in markers.end.finditer(text, start, stop)] if markers.end else []
    edges = [start, *ends, stop]
    # A short text may also be found in what the template says itself.
    if side(message) == "system":
        likely = edges[min(markers.turns_before_system, len(ends))]
    else:
        likely = max(text.find(markers.user_header, start, stop), start) if side(message) == "user" else start
    for needle in (own[0], own[0][:_EXCERPT], own[0][-_EXCERPT:]):
        for begin in (likely, start):
            if (found := text.find(needle, begin, stop)) >= 0:
                last = max(text.find(own[-1], found, stop) + len(own[-1]), found + len(needle))
                after = min(bisect.bisect_left(edges, last), len(edges) - 1)
                return edges[bisect.bisect_right(edges, found) - 1], edges[after]
    return None


def _find_sampled(trace: Trace, messages: list[Message], markers: Markers) -> None:
    text, starts, owners, sampled = trace.text, trace.starts, trace.owners, trace.sampled
    roles = [message["role"] for message in messages]
    roles.append(None)
    headers, closer = markers.headers, markers.closer
    blanks = len(closer) - len(closer.rstrip())
    has_closer = len(closer) > blanks
    starts.append(len(text))
    for run in [run for run, owner in enumerate(owners) if roles[owner] == "assistant"]:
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
        if has_closer and text.endswith(closer, start, stop):
            stop -= blanks
        else:
            stop = _unusual_end(trace, run, start, roles, markers)
        if start < stop:
            sampled += start, stop
    starts.pop()
    # A chat that is over may end with EOS, after the last turn's own marker.
    if sampled and owners[-1] < 0 and roles[owners[-2]] == "assistant" and text[starts[-1] :] == markers.eos:
        del starts[-1], owners[-1]
        sampled[-1] = len(text)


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
        is_end = (follows and not markers.closer.strip()) or name in (markers.call_end, markers.eos)
        if is_end and not said.endswith(name):
            starts[run + 1] = marker.end()
            return marker.end()
    return start + len(said) if markers.closer.strip() else stop
