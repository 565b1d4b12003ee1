"""Checks a chat's messages by Mistral's rules, and merges neighbours of one role into one turn."""

import itertools
import re
from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

from tokmap.chat import pictures
from tokmap.chat.checks import optional, required
from tokmap.chat.renderers import turns
from tokmap.chat.renderers.turns import ToolCall
from tokmap.errors import InputError

# As in mistral-common, each may end in a newline.
_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}$")
_CALL_ID = re.compile(r"[a-zA-Z0-9]{9}$")
_MAY_FOLLOW = {
    "system": ("system", "user", "assistant"),
    "user": ("system", "user", "assistant"),
    "assistant": ("user", "assistant", "tool"),
    "tool": ("user", "assistant", "tool"),
}
_MEDIA = ("image_url", "input_audio", "audio_url")


class Thought(NamedTuple):
    text: str
    closed: bool = True


class Picture:
    """Where a picture stands among a turn's parts."""


Part = str | Thought | Picture


class Turn(msgspec.Struct):
    role: str
    content: str | list[Part]
    calls: Sequence[ToolCall] = ()
    # Of a tool's result.
    call_id: str = ""
    name: str | None = None
    # Of its first message, in a conversation that is traced.
    index: int = -1


def read(messages: list[dict[str, Any]], version: int, has_pictures: bool = False) -> list[Turn]:
    results = []
    for message in messages:
        role, content = message.get("role"), message.get("content")
        if role == "developer":
            role = "system"
        elif type(role) is not str or role not in _MAY_FOLLOW:
            raise _invalid("a role must be system, developer, user, assistant or tool")
        if type(content) is not str:
            content = (
                []
                if content is None and role == "assistant"
                else _parts(content, role, version, has_pictures)
            )
        turn = Turn(role, content)
        if role == "assistant" and (len(message) > 2 or not content or "content" not in message):
            _read_assistant(turn, message, version)
        elif role == "tool":
            turn.call_id = _call_id(message.get("tool_call_id"), version)
            if (name := optional(message, "name", str, "messages: ")) is not None:
                turn.name = function_name(name, "messages")
        results.append(turn)
    _check_order(results)
    (_check_results_by_id if version >= 11 else _check_results_by_count)(results)
    return results


def merged(conversation: list[Turn], version: int) -> list[Turn]:
    """Each turn's content becomes a string, unless it has thoughts or pictures."""
    between_parts = "" if version >= 15 else "\n\n"
    results: list[Turn] = []
    call_order: dict[str, int] = {}
    for role, same_role in itertools.groupby(conversation, attrgetter("role")):
        group = list(same_role)
        if role == "user" or role == "assistant":
            first = group[0]
            if len(group) > 1 or type(first.content) is not str:
                first.content = _joined(group, between_parts)
                match first.content:
                    case [str() as text, Picture() as picture, ""]:
                        first.content = [picture, text]
                first.calls = tuple(call for turn in group for call in turn.calls)
            results.append(first)
            if role == "assistant" and first.calls:
                call_order = {call.id: index for index, call in enumerate(first.calls)}
            continue
        if role == "system" and version < 7:
            group = [turn for turn in group if turn.content]
        for turn in group:
            if type(turn.content) is not str:
                turn.content = _joined([turn], between_parts)
        if role == "tool" and version >= 11:
            pictured = [id(turn) for turn in group if type(turn.content) is not str]
            group.sort(key=lambda turn: call_order.get(turn.call_id, len(conversation)))
            if pictured and pictured != [id(turn) for turn in group if type(turn.content) is not str]:
                raise pictures.UnsupportedPart("Results with pictures must come in the order of their calls")
            call_order = {}
        results += group
    return results


def function_name(name: str, param: str) -> str:
    if not _NAME.match(name):
        raise InputError("Mistral takes a function's name of 1 to 64 letters, digits, _ and -", param)
    return name


def _read_assistant(turn: Turn, message: dict[str, Any], version: int) -> None:
    turn.calls = turns.calls(message)
    for call in turn.calls:
        call.id = _call_id(call.id, version)
        function_name(call.name, "messages")
    if (reasoning := turns.reasoning(message)) is not None:
        parts = [turn.content] if isinstance(turn.content, str) else turn.content
        if version < 13 or any(isinstance(part, Thought) for part in parts):
            raise _invalid(
                "reasoning needs a tokenizer of version 13 or later, and no thinking part beside it"
            )
        turn.content = [Thought(reasoning), *parts]
    if version < 7 and bool(turn.content) == bool(turn.calls):
        raise _invalid("before version 7, an assistant's message has either content or tool_calls")


def _parts(content: object, role: str, version: int, has_pictures: bool) -> list[Part]:
    if not isinstance(content, list | tuple):
        raise _invalid("content must be a string or a list of parts")
    parts: list[Part] = []
    for part in content:
        kind = required(part, dict, "messages: a part").get("type")
        if kind == "text":
            parts.append(required(part.get("text"), str, "messages: a part's text"))
        elif kind == "thinking":
            if not (version >= 13 if role == "assistant" else role == "system" and version == 13):
                raise _invalid(f"version {version} takes no thinking part in a {role} message")
            closed = required(part.get("closed", True), bool, "messages: a part's closed")
            parts.append(Thought(required(part.get("thinking"), str, "messages: a part's thinking"), closed))
        elif kind == "image_url" and has_pictures:
            if not (version >= 3 if role == "user" else role == "tool" and version >= 15):
                raise _invalid(f"version {version} takes no picture in a {role} message")
            parts.append(Picture())
        elif kind in _MEDIA:
            raise pictures.refusal(kind, "messages: a part")
        else:
            raise _invalid("a part's type must be text, thinking or image_url")
    return parts


def _call_id(given: object, version: int) -> str:
    call_id = required(given, str, "messages: a call's id")
    if version >= 13 and call_id in ("", "null"):
        raise _invalid('the id of a call cannot be empty or "null"')
    if 3 <= version < 13 and not _CALL_ID.match(call_id):
        raise _invalid("before version 13, the id of a call is nine letters and digits")
    return call_id


def _check_order(conversation: list[Turn]) -> None:
    if not conversation or (len(conversation) == 1 and conversation[0].role not in ("user", "system")):
        raise _invalid("a chat needs a user's or a system message")
    for before, after in itertools.pairwise(conversation):
        if after.role not in _MAY_FOLLOW[before.role]:
            raise _invalid(f"the role {after.role} cannot follow {before.role}")


# Both checks pass over the first message, and let the last calls go unanswered, as mistral-common's do.
def _check_results_by_count(conversation: list[Turn]) -> None:
    awaited = 0
    for turn in conversation[1:]:
        if turn.role == "tool":
            awaited -= 1
        elif turn.role == "assistant":
            if awaited:
                raise _invalid("each call needs one result before the assistant's next message")
            awaited = len(turn.calls)


def _check_results_by_id(conversation: list[Turn]) -> None:
    awaited: set[str] = set()
    for turn in conversation[1:]:
        if turn.role == "tool":
            if turn.call_id not in awaited:
                raise _invalid(
                    "a tool_call_id must be that of an unanswered call of the assistant's last message"
                )
            awaited.remove(turn.call_id)
        elif turn.role == "assistant" and (awaited or turn.calls):
            if awaited:
                raise _invalid("each call needs one result before the assistant's next message")
            awaited = {call.id for call in turn.calls}
            if len(awaited) < len(turn.calls):
                raise _invalid("two calls of one message have the same id")


def _joined(group: list[Turn], between_parts: str) -> str | list[Part]:
    results: list[Part] = []
    texts: list[str] = []
    for turn in group:
        separator = "\n\n"
        for part in [turn.content] if isinstance(turn.content, str) else turn.content:
            if not isinstance(part, str):
                results += "".join(texts), part
                texts.clear()
            elif part:
                texts += separator if texts else "", part
                separator = between_parts
    return [*results, "".join(texts)] if results else "".join(texts)


def _invalid(rule: str) -> InputError:
    return InputError(f"in Mistral's format, {rule}", "messages")
