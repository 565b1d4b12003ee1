"""Chats for DeepSeek V4 and V4.1, checked and tidied as by SGLang and then by the deepseek-recipe library."""

import itertools
import re
from operator import itemgetter
from typing import Any

from tokmap.chat.renderer import Budget, Conversation, Message, Text
from tokmap.engines.requests.chat import BILLING_HEADER
from tokmap.engines.sglang.chats import Completion, Object
from tokmap.engines.sglang.readers.deepseek import functions, recipe
from tokmap.engines.sglang.readers.reader import Framed, Reader, framed
from tokmap.errors import InputError, UnsupportedError

_EFFORTS: dict[str | None, str] = {
    **dict.fromkeys(["minimal", "low"], "low"),
    **dict.fromkeys([None, "none", "medium", "high", "xhigh"], "high"),
    **dict.fromkeys(["ultra", "max"], "max"),
}
_NUMBER = re.compile(r"\s*[0-9]{1,9}(\.[0-9]+)?\s*")
_AFTER_BILLING = re.compile("\n|You are")


class V4Reader(Reader):
    format = recipe.V4Recipe
    # By their ids.
    sorts_calls = True

    def read(self, completion: Completion, untrusted: bool, budget: Budget | None) -> Framed:
        given, last = completion.messages, completion.messages[-1]
        is_last, continues, reply = last["role"] == "assistant", completion.continues, ""
        if is_last and isinstance(last["content"], str) and completion.opens_turn is None:
            last.pop("tool_calls", None)
            if not continues:
                given[-1] = {"role": "user", "content": last["content"]}
            elif completion.task:
                reply, continues = given.pop()["content"], False
        if is_last and continues:
            last["prefix"] = True
        messages = self.tidied(_turns(given, completion, self.sorts_calls))
        tools = functions.described(completion.shown_tools(), completion.response_format, budget)
        is_open = _is_open(messages, bool(tools), completion)
        variables = {
            "thinking": bool(completion.kwargs.get("thinking")),
            "reasoning_effort": self._effort(completion.effort),
            "tools": tools,
            "response_format": _format(completion.response_format, messages, is_open, budget),
            "add_generation_prompt": not is_open and completion.opens_turn is not False,
            "task": completion.task,
        }
        after = [Text(reply, parse=not untrusted)] if reply else []
        return framed(Conversation(messages, variables, is_open, untrusted), after=after)

    def tidied(self, messages: list[Message]) -> list[Message]:
        """V4 has one system message, at the start, and of a run of the user's only those with a text."""
        texts = [message["content"] for message in messages if message["role"] == "system"]
        kept = [{"role": "system", "content": "\n\n".join(texts)}] if texts else []
        others = (message for message in messages if message["role"] != "system")
        for role, group in itertools.groupby(others, itemgetter("role")):
            run = [*group]
            kept += [each for each in run if each["content"]] or run[:1] if role == "user" else run
        return kept

    def number_as_effort(self, number: float) -> int:
        raise InputError("DeepSeek V4's reasoning effort must be a name", "reasoning_effort")

    def _effort(self, given: Any) -> str | int:
        if isinstance(given, str) and (number := _NUMBER.fullmatch(given)):
            given = float(given) if number[1] else int(given)
        if type(given) in (int, float):
            return self.number_as_effort(given)
        if not isinstance(given, str | None) or given not in _EFFORTS:
            raise InputError("DeepSeek's reasoning effort is a name from none to max", "reasoning_effort")
        return _EFFORTS[given]


class V41Reader(V4Reader):
    format = recipe.V41Recipe
    loads_tools = True
    sorts_calls = False

    def tidied(self, messages: list[Message]) -> list[Message]:
        roles = [None, *(message["role"] for message in messages)]
        return [
            each for at, each in enumerate(messages) if not each["role"] == roles[at] == "latest_reminder"
        ]

    def number_as_effort(self, number: float) -> int:
        if isinstance(number, int) and 1 <= number <= 100:
            return number
        if isinstance(number, float) and 0 <= number <= 0.99:
            return max(1, round(number * 100))
        raise InputError("a reasoning effort is from 1 to 100, or from 0.0 to 0.99", "reasoning_effort")


def _turns(given: list[Message], completion: Completion, sorts_calls: bool) -> list[Message]:
    """Each content becomes a string, and the results of calls follow them in their order."""
    if not given:
        raise InputError("a message must come before the one that is continued", "messages")
    messages, rest = [], iter(given)
    for message in rest:
        role = "system" if message["role"] == "developer" else message["role"]
        if role not in ("system", "user", "assistant", "latest_reminder"):
            raise InputError(f"for DeepSeek V4, a {role} message is out of place here", "messages")
        if role == "system" and message.get("tools") and completion.tool_choice != "none":
            raise UnsupportedError("with SGLang, tools in a message are not supported for DeepSeek V4")
        text = _text(message)
        if role == "system" and text.startswith(BILLING_HEADER):
            text = text[found.start() :].lstrip() if (found := _AFTER_BILLING.search(text)) else ""
        if text or role != "system":
            messages.append(message | {"role": role, "content": text})
        if role == "assistant" and (calls := message.get("tool_calls")) is not None:
            results = {each.get("tool_call_id"): each for _, each in zip(calls, rest, strict=False)}
            ids = {call["id"] for call in calls} - {None}
            if not 0 < len(calls) == len(ids) or ids != {
                id for id in results if results[id]["role"] == "tool"
            }:
                raise InputError(
                    "each call needs an id of its own, and one tool message after it", "messages"
                )
            if sorts_calls:
                calls.sort(key=itemgetter("id"))
            messages += (results[call["id"]] | {"content": _text(results[call["id"]])} for call in calls)
    return messages


def _text(message: Message) -> str:
    if isinstance(content := message["content"], str):
        return content
    if message["role"] == "latest_reminder" or any(part["type"] != "text" for part in content):
        raise InputError("DeepSeek V4 takes only text parts, and a string as a reminder", "messages")
    return "\n\n".join(part["text"] for part in content)


def _is_open(messages: list[Message], has_tools: bool, completion: Completion) -> bool:
    continued = [each for each in messages if each["role"] == "assistant" and each.get("prefix")]
    if continued and continued[0] is not messages[-1]:
        raise InputError("only the last message can be a prefix", "messages")
    if continued and (has_tools or completion.task or any(each["role"] == "tool" for each in messages)):
        raise InputError("DeepSeek V4 continues no message in a chat with tools or a task", "messages")
    return bool(continued)


def _format(given: Object | None, messages: list[Message], is_open: bool, budget: Budget | None) -> Any:
    """What the prompt states as the reply's format."""
    if not given or given.get("type") in ("text", "structural_tag"):
        return None
    if given.get("type") != "json_object":
        return functions.response_schema(given, budget)
    if is_open or not any("json" in message["content"].lower() for message in messages):
        raise InputError("json_object needs the word json in a message, and no prefix", "response_format")
    return {"type": "json_object"}
