"""How a template opens and ends turns, learned by rendering a few tiny chats. No model is known by name."""

import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from tokmap.chat.renderer import Message, Trace
from tokmap.errors import InputError

# What is spelled as control tokens are, such as <|im_end|>, </s> or [/INST].
MARKER = re.compile(r"<[^<>\s]{1,64}>|\[/?[A-Z_]{1,64}\]")
# Markers, words and single characters: two headers are compared by these.
_UNIT = re.compile(rf"{MARKER.pattern}|\w+|.", re.DOTALL)
_PROBE_TOOL = {
    "type": "function",
    "function": {
        "name": "probe",
        "description": "Probes.",
        "parameters": {
            "type": "object",
            "properties": {"at": {"type": "string", "description": "Where."}},
            "required": ["at"],
        },
    },
}
# In place of a request's own, on which the markers do not depend.
STAND_INS = {"tools": [_PROBE_TOOL], "documents": [{"title": "Probe", "text": "Probe."}]}

Run = Callable[[list[Message], dict[str, Any]], Trace]


@dataclass(slots=True)
class Markers:
    bos: str = ""
    eos: str = ""
    user_header: str = ""
    # The markers that end a user's, a system's and an assistant's turn, as a pattern with the blanks after.
    end: re.Pattern[str] | None = None
    # How many turns of the template's own come before the one with the system message.
    turns_before_system: int = 0
    generation_prompt: str = ""
    # What an assistant's turn may start with, longest first, and how much of that is its header.
    headers: tuple[tuple[str, int], ...] = ()
    # The first marker of that header, if the template writes it together with the message before.
    early_header: str = ""
    # What follows an answer's text in its turn.
    closer: str = ""
    # How many blanks end it, which come after the token that ends the turn. -1 if it is nothing else.
    blanks: int = -1
    # The last marker of a chat that ends with a tool call.
    call_end: str = ""
    problem: str | None = None


class _Turn(NamedTuple):
    """The text around one message's content: in its turn, and from there to the end of the prompt."""

    head: str
    tail: str
    rest: str


class _Prober:
    def __init__(self, run: Run, variables: dict[str, Any]) -> None:
        self._run, self._variables = run, variables
        self.failure = ""

    def turns(self, roles: str, cued: bool = False) -> list[_Turn] | None:
        """`roles` has a letter for each message: system, user, assistant, call or tool."""
        # Templates differ in the forms that they take.
        forms = itertools.product(
            (False, True), ({}, {"reasoning_content": ""}), ({"at": "x"}, '{"at": "x"}')
        )
        for form in forms:
            messages = [_message(role, at, *form) for at, role in enumerate(roles)]
            try:
                trace = self._run(messages, {**self._variables, "add_generation_prompt": cued})
            except InputError as error:
                self.failure = self.failure or str(error)
                continue
            if _content(roles.rindex("u")) in trace.text:
                return [_turn(trace, at) for at in range(len(roles))]
        return None


def _content(at: int) -> str:
    return f"Probe{at}text"


def _message(role: str, at: int, as_parts: bool, thought: Message, arguments: object) -> Message:
    if role == "t":
        return {"role": "tool", "content": _content(at), "tool_call_id": "probe0001", "name": "probe"}
    if role == "c":
        call = {"id": "probe0001", "type": "function", "function": {"name": "probe", "arguments": arguments}}
        return {"role": "assistant", "content": [] if as_parts else "", "tool_calls": [call], **thought}
    content = [{"type": "text", "text": _content(at)}] if as_parts else _content(at)
    if role == "a":
        return {"role": "assistant", "content": content, **thought}
    return {"role": "system" if role == "s" else "user", "content": content}


def _turn(trace: Trace, index: int) -> _Turn:
    text = trace.text
    start = text.find(_content(index))
    if start < 0:
        runs = [run for run, owner in enumerate(trace.owners) if owner == index]
        return _Turn("", text[trace.starts[runs[0]] : trace.stop(runs[-1])] if runs else "", "")
    stop = start + len(_content(index))
    run = max(run for run, each in enumerate(trace.starts) if each <= start)
    return _Turn(text[trace.starts[run] : start], text[stop : trace.stop(run)], text[stop:])


def learn(run: Run, variables: dict[str, Any], writes_bos: bool) -> Markers:
    prober = _Prober(run, variables)
    bos, eos = (
        each if isinstance(each, str) else "" for each in map(variables.get, ("bos_token", "eos_token"))
    )
    lead = "" if (plain := prober.turns("uauau")) else "s"
    plain = plain or prober.turns("suauau")
    cued = prober.turns(lead + "u", cued=True)
    if not plain or not cued:
        return Markers(
            bos, eos, problem=f"with a plain chat, {prober.failure or 'the template writes no message'}"
        )
    _, answer, user, _, _ = plain[-5:]
    # Some models' BOS is the marker that opens every turn.
    markers = Markers(bos if writes_bos or not user.head.startswith(bos) else "", eos, user.head.strip())
    markers.closer = answer.tail
    if answer.tail.strip():
        markers.blanks = len(answer.tail) - len(answer.tail.rstrip())

    user_closer, early = _split_at_assistant(user.tail)
    markers.early_header = next(iter(_UNIT.findall(early)), "")
    system = prober.turns("su")
    markers.end = _end_pattern(user_closer, answer.tail, system[0].tail if system else "")
    if markers.end and system:
        markers.turns_before_system = len(markers.end.findall(system[0].head))

    markers.generation_prompt = cue = _after_shared(cued[-1].rest, user_closer)
    # A generation prompt may have a whole turn of instructions before the header.
    cues = [markers.end.split(cue)[-1] if markers.end else cue]
    if result := prober.turns(lead + "uct", cued=True):
        cues.append(_after_shared(result[-1].rest, _split_at_assistant(result[-1].tail)[0]))
    if call := prober.turns(lead + "uc"):
        markers.call_end = _last_marker(call[-1].tail)
    last = prober.turns(lead + "ua")
    markers.headers = _headers(cues, early + answer.head, early + last[-1].head if last else "")
    return markers


def _last_marker(text: str) -> str:
    return next(reversed(MARKER.findall(text)), "")


def _end_pattern(user_closer: str, answer_closer: str, after_system: str) -> re.Pattern[str] | None:
    ends = {_last_marker(closer) or closer.strip() for closer in (user_closer, answer_closer)} - {""}
    # What follows a system message outside the loops may be the template's next turn, or more of this one.
    own = MARKER.match(after_system.lstrip())
    if own and re.search("/|end", own[0], re.IGNORECASE) and not any(end in after_system for end in ends):
        ends.add(own[0])
    return re.compile(f"(?:{'|'.join(map(re.escape, sorted(ends)))})\\s*") if ends else None


def _shared(first: str, second: str) -> str:
    pairs = zip(_UNIT.findall(first), _UNIT.findall(second), strict=False)
    return "".join(unit for unit, _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))


def _after_shared(text: str, other: str) -> str:
    return text[len(_shared(text, other)) :]


def _split_at_assistant(tail: str) -> tuple[str, str]:
    """The end of a user's turn, and the assistant's header if the template writes that along with it."""
    units = _UNIT.findall(tail)
    for at, unit in enumerate(units):
        if "assistant" in unit.lower():
            # A bare word has its header start with the marker before it, or with its line.
            if not MARKER.fullmatch(unit):
                while at and units[at - 1] != "\n" and not MARKER.fullmatch(units[at]):
                    at -= 1
            return "".join(units[:at]), "".join(units[at:])
    return tail, ""


def _headers(cues: list[str], earlier: str, last: str) -> tuple[tuple[str, int], ...]:
    """The header is what the generation prompt had written. `earlier` and `last` precede an answer's text.

    A generation prompt may also open or close the reasoning, which a finished turn need not do in that way.
    Then the header is the part before that.
    """
    cue = cues[0]
    shared = _shared(cue, earlier)
    if not shared.strip():
        # The template has no generation prompt, or one that does not show in a finished turn.
        cues = [*cues, earlier]
    elif "think" not in _last_marker(shared).lower():
        cues = [*cues, shared]
    starts = [
        each[:cut] for each in cues for cut in (None, *(found.start() for found in MARKER.finditer(each)))
    ]
    headers = {start: len(start) for start in starts if start.strip()}
    # A blank that follows the prompt's own is one token with it, which the model cannot have written.
    if cue[-1:].isspace() and last.startswith(cue) and (after := re.match(r"(\s+)\S+?>", last[len(cue) :])):
        headers[cue + after[0]] = len(cue + after[1])
    return tuple(sorted(headers.items(), key=lambda header: -len(header[0])))
