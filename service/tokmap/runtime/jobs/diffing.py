"""Where the prompts of two requests part, and why. A prefix cache can reuse only what comes before."""

import bisect
import json
import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta

from tokmap.chat.pictures import Pictures
from tokmap.chat.renderer import Conversation, Message
from tokmap.chat.tracing.origins import texts
from tokmap.engines.engine import Request
from tokmap.runtime.jobs.authors import TracedChat
from tokmap.runtime.jobs.outlines import Outline
from tokmap.spec import Ids

Cause = Literal[
    "cache_salt", "picture", "tools", "key_order", "date", "reasoning", "message", "settings", "template"
]

_EXPLANATIONS: dict[Cause, str] = {
    "cache_salt": "The values of cache_salt differ, so the engine shares nothing between the requests.",
    "picture": "The pictures here differ. Their ids may be the same, but the engine tells them apart.",
    "tools": "The list of tools changed.",
    "key_order": "The same JSON is written with its keys in another order.",
    "date": "A date or a time changed.",
    "reasoning": "Reasoning, or the marker that opens it, is dropped from this turn in one of the prompts.",
    "message": "A message was changed, added or removed.",
    "settings": "The messages here are the same, but another field that the format reads is not.",
    "template": "The messages agree up to here, but the format rewrites this part once more follows.",
}
# How many characters are quoted on each side of the place.
_QUOTED = 80
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"\d{4}[-/.年]\d\d?[-/.月]\d\d?(?:T\d\d)?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?:\d\d(?::\d\d(?:\.\d+)?)?"
    rf"|\b\d\d?(?:st|nd|rd|th)? {_MONTH},? \d{{4}}|\b{_MONTH} (?:\d\d?(?:st|nd|rd|th)?,? )?\d{{4}}"
    r"|\b(?:mon|tues|wednes|thurs|fri|satur|sun)day\b|\b1[5-9]\d{8}(?:\d{3})?\b",
    re.IGNORECASE,
)
_THINKING = re.compile(r"[<\[][^<>\s]{0,16}think|<\|?channel\|?>(?:thought|analysis)", re.IGNORECASE)
# The fields of the three APIs, besides messages and tools, that can change a prompt.
_SETTINGS = (
    *("chat_template", "chat_template_kwargs", "documents", "output_config", "reasoning", "reasoning_effort"),
    *("response_format", "thinking", "tool_choice", "add_generation_prompt", "continue_final_message"),
)


class Parting(msgspec.Struct):
    """Where one request's prompt leaves what the two share."""

    count: Annotated[int, Meta(description="The tokens of the whole prompt.")]
    place: Annotated[str | None, Meta(description="In the request: `messages[3]`, `tools[0]`, `system`...")]
    message: Annotated[int | None, Meta(description="An index into `messages` or `input`.")]
    tool: Annotated[int | None, Meta(description="An index into `tools`.")]
    text: Annotated[str, Meta(description="The start of the text that follows the shared tokens.")]


class Difference(msgspec.Struct):
    shared: Annotated[int, Meta(description="The length of the prompts' common prefix, in tokens.")]
    before: Annotated[str, Meta(description="The end of the shared text.")]
    a: Parting
    b: Parting
    cause: Annotated[Cause | None, Meta(description="Null if one prompt starts with all of the other.")]
    explanation: str


class Rendered(NamedTuple):
    request: Request
    outline: Outline
    conversation: Conversation
    chat: TracedChat
    pictures: Pictures | None


class _Side:
    """One request, at the first character that the other's prompt does not have."""

    def __init__(self, rendered: Rendered, at: int) -> None:
        self.rendered, self.at = rendered, at
        outline, trace = rendered.outline, rendered.chat.trace
        self.text = trace.text
        run = bisect.bisect_right(trace.starts, at) - 1
        self.turn = trace.text[trace.starts[run] : trace.stop(run)]
        self._start, owner = trace.starts[run], trace.owners[run] if at < len(trace.text) else -1
        self.message: Message = outline.messages[owner] if owner >= 0 else {}
        self.index = outline.origins[owner] if owner >= 0 else None
        self.item = self.message if self.index is None or self.index < 0 else outline.items[self.index]
        self.given_tools = msgspec.to_builtins(rendered.request.tools or [])
        # An engine may put keys in order, or leave tools out.
        self.tools = rendered.conversation.variables.get("tools", self.given_tools) or []

    def is_in_text(self) -> bool:
        """Whether the place is in the message's own words, and not in tools that share its turn."""
        spans = (
            (self._start + self.turn.find(text), text) for text in texts(self.message) if text in self.turn
        )
        return any(start <= self.at <= start + len(text) for start, text in spans)

    def is_in(self, pattern: re.Pattern[str]) -> bool:
        found = pattern.finditer(self.text, max(self.at - 32, 0), self.at + 32)
        return any(each.start() <= self.at <= each.end() for each in found)

    def shows_reasoning(self) -> bool:
        message = self.message
        thought = message.get("reasoning") or message.get("reasoning_content")
        if isinstance(thought, str) and thought.strip() and thought.strip() in self.turn:
            return True
        # The marker may be the last that both prompts have, as when a generation prompt opens the reasoning.
        return any(
            each.start() <= self.at + 1 and not self.text[each.end() : self.at].strip("\n >]|")
            for each in _THINKING.finditer(self.text, max(self.at - 32, 0), self.at + 32)
        )

    def parting(self, count: int, start: int, tool: int | None) -> Parting:
        outline, text = self.rendered.outline, self.text[start : start + _QUOTED]
        if tool is not None:
            names = [*map(_name, self.given_tools)]
            name = _name(self.tools[tool]) if tool < len(self.tools) else None
            index = names.index(name) if name in names else None
            return Parting(count, "tools" if index is None else f"tools[{index}]", None, index, text)
        if self.index is None or self.index < 0:
            return Parting(count, outline.system_field if self.index else None, None, None, text)
        return Parting(count, f"{outline.field}[{self.index}]", self.index, None, text)


def diff(a: Rendered, b: Rendered) -> Difference:
    tokens = _shared(a.chat.ids, b.chat.ids)
    places = _places(a), _places(b)
    shared = places[0][tokens]
    if (picture := _first_other_picture(a, b, shared)) is not None:
        shared, tokens = picture, bisect.bisect_right(places[0], picture) - 1
    starts = [
        int(each.chat.offsets[2 * tokens]) if tokens < len(each.chat.ids) else len(each.chat.trace.text)
        for each in (a, b)
    ]
    # The first tokens that differ may start alike.
    heads = [
        each.chat.trace.text[start : start + _QUOTED] for each, start in zip((a, b), starts, strict=True)
    ]
    alike = next((at for at, (x, y) in enumerate(zip(*heads, strict=False)) if x != y), min(map(len, heads)))
    alike = 0 if picture is not None or alike == _QUOTED else alike
    sides = _Side(a, starts[0] + alike), _Side(b, starts[1] + alike)

    cause: Cause | None
    tool = None
    if getattr(a.request, "cache_salt", None) != getattr(b.request, "cache_salt", None):
        cause = "cache_salt"
    elif picture is not None:
        cause = "picture"
    elif tokens == min(len(a.chat.ids), len(b.chat.ids)):
        cause = None
    else:
        tool = _changed_tool(*sides)
        cause = _cause(*sides, tool)
    count_a, count_b = places[0][-1], places[1][-1]
    explanation = (
        "The prompts are the same." if count_a == count_b else "One prompt starts with all of the other."
    )
    return Difference(
        shared,
        sides[0].text[max(starts[0] - _QUOTED, 0) : starts[0]],
        sides[0].parting(count_a, starts[0], tool),
        sides[1].parting(count_b, starts[1], tool),
        cause,
        _EXPLANATIONS[cause] if cause else explanation,
    )


def _shared(a: Ids, b: Ids) -> int:
    size = min(len(a), len(b))
    others = np.flatnonzero(a[:size] != b[:size])
    return int(others[0]) if len(others) else size


def _places(rendered: Rendered) -> Sequence[int]:
    """Where each token is once the pictures have theirs, and then the prompt's length."""
    places = range(len(rendered.chat.ids) + 1)
    return (
        rendered.pictures.expand_with_places(rendered.chat.ids, [*places])[1] if rendered.pictures else places
    )


def _first_other_picture(a: Rendered, b: Rendered, shared: int) -> int | None:
    """Where it starts, if that is among the shared tokens."""
    if a.pictures is None or b.pictures is None:
        return None
    for place, one, other in zip(a.pictures.places(), a.pictures.sources, b.pictures.sources, strict=False):
        if place.offset < shared and (one.uuid or one.url) != (other.uuid or other.url):
            return place.offset
    return None


def _changed_tool(a: _Side, b: _Side) -> int | None:
    """The first tool that differs, if the prompts part because of the tools."""
    written = [[*map(_spelled, side.tools)] for side in (a, b)]
    if written[0] == written[1]:
        return None
    is_changed = _spelled(a.item) != _spelled(b.item)
    if is_changed and a.message and b.message and (a.is_in_text() or b.is_in_text()):
        return None
    if "assistant" in (a.message.get("role"), b.message.get("role")):
        return None
    pairs = enumerate(zip(*written, strict=False))
    return next((at for at, (one, other) in pairs if one != other), min(map(len, written)))


def _cause(a: _Side, b: _Side, tool: int | None) -> Cause:
    if tool is not None:
        is_same = _unordered(a.tools[tool : tool + 1]) == _unordered(b.tools[tool : tool + 1])
        return "key_order" if is_same else "tools"
    if a.is_in(_DATE) and b.is_in(_DATE):
        return "date"
    roles = {side.message.get("role") for side in (a, b)}
    if "assistant" in roles and roles <= {"assistant", None} and _drops_reasoning(a, b):
        return "reasoning"
    if a.message and b.message and _spelled(a.item) != _spelled(b.item):
        return "key_order" if _unordered(a.item) == _unordered(b.item) else "message"
    requests = a.rendered.request, b.rendered.request
    if any(len({_spelled(getattr(each, name, None)) for each in requests}) > 1 for name in _SETTINGS):
        return "settings"
    known = [[*map(_spelled, side.rendered.outline.messages)] for side in (a, b)]
    size = min(map(len, known))
    return "template" if known[0][:size] == known[1][:size] else "message"


def _drops_reasoning(a: _Side, b: _Side) -> bool:
    if a.message and b.message:
        thoughts = [side.message.get("reasoning") or side.message.get("reasoning_content") for side in (a, b)]
        shown = [
            isinstance(each, str) and each.strip() in side.turn
            for each, side in zip(thoughts, (a, b), strict=True)
        ]
        if any(thoughts) and any(shown):
            return not all(shown)
    return a.shows_reasoning() or b.shows_reasoning()


def _name(tool: Any) -> object:
    described = tool.get("function", tool) if isinstance(tool, dict) else None
    return described.get("name") if isinstance(described, dict) else None


def _spelled(value: object) -> bytes:
    return msgspec.json.encode(value)


def _unordered(value: Any) -> Any:
    """As a value that compares equal whatever the order of its keys. A call's arguments are parsed."""
    value = msgspec.to_builtins(value) if isinstance(value, msgspec.Struct) else value
    if isinstance(value, dict):
        return {key: _unordered(_parsed(item) if key == "arguments" else item) for key, item in value.items()}
    return [*map(_unordered, value)] if isinstance(value, list | tuple) else value


def _parsed(arguments: object) -> object:
    try:
        return json.loads(arguments) if isinstance(arguments, str) else arguments
    except ValueError:
        return arguments
