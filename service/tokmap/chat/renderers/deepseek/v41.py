"""DeepSeek V4.1's format. A control token that a user types in a message stays text."""

import itertools
from typing import Any

from tokmap.chat.pictures import UnsupportedPart
from tokmap.chat.renderer import Conversation, Message, Prompt, Verbatim
from tokmap.chat.renderers.deepseek.markup import BEFORE_FORMAT, Dsml, Quote, as_json, grounded, schemas
from tokmap.chat.renderers.deepseek.turns import Turn, merged, numbered
from tokmap.chat.renderers.deepseek.v4 import V4Renderer, with_tools
from tokmap.errors import InputError

Tools = list[dict[str, Any]]

_ROLES = ("system", "developer", "user", "assistant", "tool")
_PICTURE = "<｜deepseek_image｜>"
_PICTURE_PARTS = ("image_url", "input_image")
_EFFORTS = {None: 75, "none": 75, "low": 50, "high": 75, "xhigh": 75, "max": 100}


class V41Renderer(V4Renderer):
    name = "deepseek_v41"
    dsml = Dsml(" calls", " invoke", " parameter")
    system_token = "<｜System｜>"

    def quote(self, untrusted: bool) -> Quote:
        return Verbatim

    def read(self, conversation: Conversation, tools: Tools | None) -> list[Turn]:
        messages = conversation.messages
        if conversation.is_open and messages[-1]["role"] != "assistant":
            raise InputError("only an assistant's message can be continued", "continue_final_message")
        turns = numbered([_turn(message, conversation) for message in messages], conversation)
        if not tools:
            return turns
        listed = [_schema(tool) for tool in tools if not _is_deferred(tool)]
        if not listed:
            raise InputError("at least one tool must not have defer_loading", "tools")
        updates = _updates(messages, tools)
        if conversation.is_open and len(turns) - 1 in updates:
            raise InputError("a message with a tool_reference cannot be continued", "continue_final_message")
        given = with_tools(turns, listed)
        added = len(given) - len(turns)
        return [turn for at, each in enumerate(given) for turn in (each, *updates.get(at - added, ()))]

    def preamble(self, effort: Any, thinks: bool, first: Turn) -> str:
        number = _EFFORTS.get(effort) if isinstance(effort, str | None) else effort
        if type(number) is not int or not 1 <= number <= 100:
            raise InputError(
                "DeepSeek V4.1's reasoning_effort is none, low, high, xhigh, max, "
                "or among chat_template_kwargs a number from 1 to 100",
                "reasoning_effort",
            )
        if not thinks:
            return self.system_token if first.role == "system" else ""
        scale = "range 1-100, the higher the value, the more thorough the reasoning"
        return f"{self.system_token}Reasoning Effort: {number} ({scale})\n\n"

    def is_question(self, turn: Turn, at: int) -> bool:
        return at > 0 if turn.role == "system" else turn.role != "assistant" and not turn.only_results

    def awaits_answer(self, turn: Turn, at: int, following: str | None) -> bool:
        return not following if turn.role == "assistant" else turn.role != "system" or at > 0


def picture_order(messages: list[Message]) -> list[int]:
    """For each picture of the prompt, which of the messages' it is. Results are put in their calls' order."""
    numbers, turns = itertools.count(), []
    for message in messages:
        content: Prompt = [next(numbers) for part in _parts(message) if _is_picture(part)]
        if content and message["role"] not in ("user", "tool"):
            raise UnsupportedPart("For DeepSeek V4.1, only a user's message or a result may have a picture")
        calls, call_id = message.get("tool_calls"), message.get("tool_call_id")
        turns.append(Turn(message["role"], content, message.get("task"), calls=calls, call_id=call_id))
    return [span for turn in merged(turns) for span in turn.content if isinstance(span, int)]


def _parts(message: Message) -> list[Any]:
    content = message.get("content")
    return [] if isinstance(content, str | None) else content


def _is_picture(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type") in _PICTURE_PARTS


def _turn(message: Message, conversation: Conversation) -> Turn:
    role, content = message["role"], message.get("content")
    if role not in _ROLES:
        raise InputError(f"DeepSeek V4.1 has no role {role[:100]!r}", "messages")
    grounds = role == "assistant" and not conversation.is_untrusted
    if isinstance(content, str | None):
        turn = Turn(role, grounded(content, grounds))
    elif conversation.pictures:
        parts = ([_PICTURE] if _is_picture(part) else grounded(_text(part), grounds) for part in content)
        turn = Turn(role, [span for part in parts for span in ("\n\n", *part)][1:])
    else:
        turn = Turn(role, grounded("\n\n".join(map(_text, content)), grounds))
    if len(message) == 2 and "content" in message:
        return turn
    turn.task, turn.tools = message.get("task"), message.get("tools")
    turn.calls, turn.call_id = message.get("tool_calls"), message.get("tool_call_id")
    turn.reasoning = grounded(message.get("reasoning"), grounds)
    if message.get("response_format"):
        turn.appendix = [BEFORE_FORMAT, Verbatim(as_json(message["response_format"]))]
    return turn


def _text(part: Any) -> str:
    kind = part.get("type") if isinstance(part, dict) else None
    if kind not in ("text", "input_text", "output_text", "tool_reference"):
        raise InputError("DeepSeek V4.1 takes only text, picture and tool_reference parts", "messages")
    return part.get("name" if kind == "tool_reference" else "text") or ""


def _is_deferred(tool: dict[str, Any]) -> bool:
    return bool(tool.get("defer_loading") or tool["function"].get("defer_loading"))


def _schema(tool: dict[str, Any]) -> dict[str, Any]:
    stated = {key: value for key, value in tool["function"].items() if value is not None}
    stated.pop("defer_loading", None)
    return {"function": stated}


def _updates(sent: list[Message], known: Tools) -> dict[int, list[Turn]]:
    """By the message that it follows, a system turn for the tools that a run of messages refers to."""
    by_name = {tool["function"]["name"]: tool for tool in known}
    updates = {}
    pending = []
    for at, message in enumerate(sent):
        for part in _parts(message):
            if part["type"] == "tool_reference":
                if part["name"] not in by_name:
                    raise InputError(f"the tool_reference {part['name'][:100]!r} is not a tool", "messages")
                pending.append(_schema(by_name[part["name"]]))
        if pending and (at + 1 == len(sent) or sent[at + 1]["role"] not in ("user", "tool")):
            appendix: Prompt = ["\n\n### Updated Tool Schemas\n\n", Verbatim(schemas(pending))]
            updates[at], pending = [Turn("system", [], appendix=appendix)], []
    return updates
