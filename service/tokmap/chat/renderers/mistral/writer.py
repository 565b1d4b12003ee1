"""Writes Mistral's turns as a prompt of control ids and texts."""

import json
import re
from collections.abc import Mapping
from typing import Any

from tokmap.chat.renderer import Prompt, Text
from tokmap.chat.renderers.mistral.conversation import Part, Picture, Thought, Turn
from tokmap.chat.renderers.turns import ToolCall
from tokmap.chat.tracing import marks
from tokmap.errors import InputError

# By the version that brings them. A file of version 13 or later need not have the last two.
CONTROL_TOKENS = {
    1: ("<s>", "</s>"),
    2: (
        *("[INST]", "[/INST]", "[AVAILABLE_TOOLS]", "[/AVAILABLE_TOOLS]"),
        *("[TOOL_CALLS]", "[TOOL_RESULTS]", "[/TOOL_RESULTS]"),
    ),
    7: ("[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]", "[TOOL_CONTENT]"),
    11: ("[ARGS]", "[CALL_ID]"),
    15: ("[MODEL_SETTINGS]", "[/MODEL_SETTINGS]"),
}
THINKING_TOKENS = ("[THINK]", "[/THINK]")
PICTURE = "[IMG]"

_SURROGATE = re.compile(r"[\ud800-\udfff]")
dumps = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


class Writer:
    def __init__(self, version: int, ids: Mapping[str, int], *, is_tekken: bool) -> None:
        self._version, self._ids, self._is_tekken = version, ids, is_tekken

    def prompt(
        self,
        turns: list[Turn],
        tools: str | None,
        settings: dict[str, Any],
        open_ended: bool,
        is_traced: bool,
    ) -> Prompt:
        version, ids = self._version, self._ids
        if version < 7:
            turns = self._with_system_in_a_user_turn(turns)
        users = [index for index, turn in enumerate(turns) if turn.role == "user"] or [-1]
        if version == 2:
            turns = _without_earlier_calls(turns, users[-1])
            users = [index for index, turn in enumerate(turns) if turn.role == "user"]
        before_tools = users[0 if version >= 13 else -1]

        out: Prompt = [ids["<s>"]]
        for index, turn in enumerate(turns):
            content = turn.content
            if index == before_tools and version > 1:
                out += [marks.OUTSIDE] * is_traced
                if tools:
                    out += ids["[AVAILABLE_TOOLS]"], Text(tools), ids["[/AVAILABLE_TOOLS]"]
                if settings:
                    out += ids["[MODEL_SETTINGS]"], Text(dumps(settings)), ids["[/MODEL_SETTINGS]"]
            if is_traced:
                out.append(marks.turn(turn.index))
                if turn.role == "assistant":
                    out.append(marks.SAMPLED)
            if turn.role == "assistant":
                self._assistant(turn, out)
            elif turn.role == "tool":
                self._result(turn, out)
            elif turn.role == "system":
                out += ids["[SYSTEM_PROMPT]"], *self._spans(content), ids["[/SYSTEM_PROMPT]"]
            elif version == 1:
                out.append(Text(f"[INST] {content} [/INST]"))
            else:
                out += ids["[INST]"], *self._spans(content), ids["[/INST]"]
        if open_ended:
            out.pop()
        return out

    def _with_system_in_a_user_turn(self, turns: list[Turn]) -> list[Turn]:
        system = "\n\n".join(str(turn.content) for turn in turns if turn.role == "system")
        first = turns[0] if turns else Turn("user", "")
        turns = [turn for turn in turns if turn.role != "system"]
        if not turns or turns[0].role != "user":
            is_alone = first.role == "system" and (self._version == 1 or all(t.role != "user" for t in turns))
            turns.insert(0, Turn("user", "", index=first.index if is_alone else -1))
        if system:
            user = next(
                turn for turn in (turns if self._version == 1 else turns[::-1]) if turn.role == "user"
            )
            content = user.content
            user.content = (
                f"{system}\n\n{content}" if isinstance(content, str) else [f"{system}\n\n", *content]
            )
        return turns

    def _assistant(self, turn: Turn, out: Prompt) -> None:
        version, ids, content = self._version, self._ids, turn.content
        if not content and not turn.calls:
            raise InputError("in Mistral's format, an assistant's turn cannot be empty", "messages")
        if turn.calls and (version == 1 or (content and version < 7)):
            rule = "has no calls" if version == 1 else "has no content beside calls"
            raise InputError(
                f"in version {version} of Mistral's format, an assistant's turn {rule}", "messages"
            )
        out += self._spans(content.rstrip(" ") if isinstance(content, str) and version > 1 else content)
        if version >= 11:
            for call in turn.calls:
                out += ids["[TOOL_CALLS]"], Text(call.name)
                if version == 11:
                    out += ids["[CALL_ID]"], Text(call.id)
                out += ids["[ARGS]"], self._respelled(_arguments(call))
        elif turn.calls:
            calls = [
                {"name": call.name, "arguments": _arguments(call)} | ({"id": call.id} if version > 2 else {})
                for call in turn.calls
            ]
            out += ids["[TOOL_CALLS]"], self._respelled(calls)
        out.append(ids["</s>"])

    def _result(self, turn: Turn, out: Prompt) -> None:
        version, ids, content = self._version, self._ids, str(turn.content)
        if version == 1:
            raise InputError("version 1 of Mistral's format has no tool messages", "messages")
        out.append(ids["[TOOL_RESULTS]"])
        if version >= 13:
            out += self._spans(turn.content)
        elif version >= 7:
            out += Text(turn.call_id), ids["[TOOL_CONTENT]"], Text(content)
        elif version == 3:
            out.append(self._respelled({"content": _parsed(content or "{}"), "call_id": turn.call_id}))
        else:
            out.append(self._respelled([{"name": turn.name, "content": _parsed(content or "{}")}]))
        out.append(ids["[/TOOL_RESULTS]"])

    def _respelled(self, parsed: object) -> Text:
        """JSON may spell half of a surrogate pair, as when a client has cut an emoji. Tekken repairs it."""
        text = dumps(parsed)
        return Text(_SURROGATE.sub("\ufffd", text) if self._is_tekken and not text.isascii() else text)

    def _spans(self, content: str | list[Part]) -> Prompt:
        if isinstance(content, str):
            return [Text(content)] if content else []
        spans: Prompt = []
        for part in content:
            if isinstance(part, Thought):
                if not all(token in self._ids for token in THINKING_TOKENS):
                    raise InputError("this Mistral tokenizer has no tokens for reasoning", "messages")
                spans += self._ids["[THINK]"], *self._spans(part.text)
                spans += [self._ids["[/THINK]"]] if part.closed else []
            elif isinstance(part, Picture):
                if PICTURE not in self._ids:
                    raise InputError("this Mistral tokenizer has no tokens for pictures", "messages")
                spans.append(self._ids[PICTURE])
            else:
                spans += self._spans(part)
        return spans


def _without_earlier_calls(turns: list[Turn], last_user: int) -> list[Turn]:
    """Version 2 forgets the calls and results before the last user's turn."""
    for index in range(last_user, len(turns) - 2):
        if turns[index].calls and turns[index + 1].role == turns[index + 2].role == "tool":
            raise InputError("version 2 of Mistral's format takes one result for a turn's calls", "messages")
    earlier = [turn for turn in turns[:last_user] if turn.role != "tool" and (turn.content or not turn.calls)]
    return earlier + turns[last_user:]


def _arguments(call: ToolCall) -> dict[str, Any]:
    arguments = _parsed(call.arguments)
    return arguments if isinstance(arguments, dict) else {}


def _parsed(text: str) -> Any:
    """The text itself, if it is not JSON."""
    try:
        return json.loads(text)
    except json.JSONDecodeError:
        return text
    except ValueError as error:
        raise InputError(
            f"a call or its result holds JSON that cannot be read: {error}", "messages"
        ) from None
