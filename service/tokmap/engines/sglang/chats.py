"""A chat as SGLang's validation leaves it. Its other APIs are converted to the same thing."""

from typing import Any

import msgspec
import orjson

from tokmap.chat.checks import array, as_flag, optional, optional_flag, required
from tokmap.chat.renderer import Message
from tokmap.engines.requests.chat import Chat
from tokmap.engines.sglang.schemas import TokenizeChat
from tokmap.errors import InputError, UnsupportedError

Object = dict[str, Any]

EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "ultra", "max")
# A template sees a message's keys in this order.
MESSAGE_KEYS = (
    *("role", "content", "tool_call_id", "name", "phase"),
    *("reasoning_content", "tool_calls", "tools", "prefix"),
)
_ROLES = ("system", "assistant", "tool", "function", "developer", "latest_reminder", "root")
_MEDIA = ("image_url", "video_url", "audio_url", "input_audio")
_TASKS = ("action", "query", "authority", "domain", "title", "read_url")


class Completion(msgspec.Struct):
    """A chat completion's fields that can change its prompt."""

    messages: list[Message]
    tools: list[Object] = []
    # "auto", "none", "required", or None with the name of the one tool to call.
    tool_choice: str | None = "auto"
    chosen_tool: str | None = None
    kwargs: Object = {}
    effort: Any = None
    continues: bool = False
    # None leaves it to the rules for a completion, which also rewrite a last message of the assistant's.
    opens_turn: bool | None = None
    adds_special_tokens: bool = False
    response_format: Object | None = None
    task: str | None = None

    def shown_tools(self) -> list[Object]:
        if self.tool_choice is None:
            return [tool for tool in self.tools if tool["function"]["name"] == self.chosen_tool]
        return [] if self.tool_choice == "none" else self.tools


def completion_of(chat: Chat, twice: bool) -> Completion:
    """/tokenize validates a chat `twice`, and drops its nulls in between."""
    messages = checked_messages(chat.messages, twice)
    made = Completion(
        messages, checked_tools(chat.tools, "tools", twice), continues=chat.continue_final_message
    )
    made.kwargs = reread(chat.chat_template_kwargs) if chat.chat_template_kwargs else {}
    _read_thinking(chat, made)
    if isinstance(choice := chat.tool_choice, dict):
        function = required(choice.get("function"), dict, "tool_choice.function")
        made.tool_choice, made.chosen_tool = None, optional(function, "name", str, "tool_choice.function.")
    elif choice in ("none", "required"):
        made.tool_choice = choice
    elif choice not in (None, "auto"):
        raise InputError("tool_choice must be auto, none, required, or name a function", "tool_choice")
    if isinstance(chat, TokenizeChat):
        made.opens_turn = chat.add_generation_prompt
        made.adds_special_tokens = made.opens_turn is not None and bool(chat.add_special_tokens)
        if made.continues and made.opens_turn is False:
            raise InputError("continue_final_message needs add_generation_prompt", "continue_final_message")
    elif not chat.add_generation_prompt and not made.continues:
        made.opens_turn = False
    if chat.task is not None and chat.task not in _TASKS:
        raise InputError(f"task must be one of {', '.join(_TASKS)}", "task")
    made.task, made.response_format = chat.task, chat.response_format and reread(chat.response_format)
    return made


def reread(value: Any) -> Any:
    """A copy, as SGLang's JSON parser would give it: an integer of more than 64 bits is a float."""
    try:
        return orjson.loads(msgspec.json.encode(value))
    except (ValueError, TypeError) as error:
        raise InputError(f"the request holds a value that is not JSON: {error}") from None


def json_object(text: str) -> Object | None:
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        return None
    return value if type(value) is dict else None


def checked_messages(given: list[Message], twice: bool = False) -> list[Message]:
    """Each is a new dictionary, whose content is a string or a list of parts."""
    if not given:
        raise InputError("messages must not be empty", "messages")
    return [
        {"role": "user", "content": content}
        if type(content := message.get("content")) is str and message.get("role") == "user"
        else _message(message, f"messages[{at}].", twice)
        for at, message in enumerate(given)
    ]


def checked_tools(given: Any, param: str, twice: bool = False) -> list[Object]:
    return [_tool(required(tool, dict, param), param, twice) for tool in array(reread(given or []), param)]


def _message(given: Message, within: str, twice: bool) -> Message:
    role, content = required(given.get("role"), str, f"{within}role"), given.get("content")
    if role == "user":
        return {"role": role, "content": _parts(content, role, f"{within}content")}
    if (role := role.lower()) not in _ROLES:
        raise InputError(f"{within}role must be user or one of {', '.join(_ROLES)}", f"{within}role")
    if not isinstance(content, str):
        content = "" if content is None else _parts(content, role, f"{within}content")
    message: Message = {"role": role, "content": content}
    if len(given) == 2 and "content" in given:
        return message
    for key in "tool_call_id", "name", "phase", "reasoning_content":
        message[key] = optional(given, key, str, within)
    if message["phase"] not in (None, "commentary", "final_answer"):
        raise InputError(f"{within}phase must be commentary or final_answer", f"{within}phase")
    if role == "assistant" and message["reasoning_content"] is None and type(given.get("reasoning")) is str:
        message["reasoning_content"] = given["reasoning"]
    if (calls := given.get("tool_calls")) is not None:
        param = f"{within}tool_calls"
        message["tool_calls"] = [_call(call, role, param) for call in array(calls, param)]
    if given.get("tools") is not None:
        message["tools"] = checked_tools(given["tools"], f"{within}tools", twice)
    message["prefix"] = optional_flag(given, "prefix", within)
    return {key: value for key, value in message.items() if value is not None}


def _parts(content: Any, role: str, param: str) -> list[Object]:
    parts = []
    for part in array(content, param):
        kind = required(part, dict, param).get("type")
        if kind in ("text", "tool_reference"):
            key = "text" if kind == "text" else "name"
            parts.append({"type": kind, key: required(part.get(key), str, f"{param}.{key}")})
        elif kind in ("thinking", "reasoning") and role == "assistant":
            texts = [optional(part, key, str, f"{param}.") for key in ("thinking", "text")]
            if texts.count(None) != 1:
                raise InputError(f"{param}: a {kind} part needs one of `thinking` and `text`", param)
            parts.append({"type": "thinking", "text": texts[0] or texts[1] or ""})
        elif kind in _MEDIA:
            raise UnsupportedError(f"{param}: {kind} parts are not supported with SGLang")
        else:
            raise InputError(f"{param}: SGLang takes no part of type {str(kind)[:80]!r} in this role", param)
    return parts


def _call(given: Any, role: str, param: str) -> Object:
    if required(given, dict, param).get("type", "function") != "function":
        raise InputError(f'{param}: the type of a call must be "function"', param)
    function = required(given.get("function"), dict, f"{param}.function")
    name, arguments = optional(function, "name", str, f"{param}.function."), function.get("arguments")
    if role == "assistant" and not name:
        raise InputError(f"{param}: a call needs its function's name", param)
    if not isinstance(arguments, str | None):
        arguments = reread(required(arguments, dict, f"{param}.function.arguments"))
    return {
        "id": optional(given, "id", str, f"{param}."),
        "index": optional(given, "index", int, f"{param}."),
        "type": "function",
        "function": {"name": name, "arguments": arguments},
    }


def _tool(given: Object, param: str, twice: bool) -> Object:
    """The function's keys stay in the client's order, and those that it left out follow."""
    sent, within = required(given.get("function"), dict, f"{param}.function"), f"{param}.function."
    defers, own = (
        optional_flag(given, "defer_loading", f"{param}."),
        optional_flag(sent, "defer_loading", within),
    )
    known = {
        "description": optional(sent, "description", str, within),
        "name": required(sent.get("name"), str, f"{within}name"),
        "parameters": sent.get("parameters"),
        "strict": optional_flag(sent, "strict", within),
        "defer_loading": defers if own is None else own,
    }
    order = [key for key in (*sent, *known) if key in known]
    if twice:
        order = [*(key for key in order if known[key] is not None), *known]
    function = {
        key: known[key] for key in order if known[key] is not None or key in ("description", "parameters")
    }
    tool = {"type": required(given.get("type", "function"), str, f"{param}.type"), "function": function}
    return tool if defers is None else tool | {"defer_loading": defers}


def _read_thinking(chat: Chat, made: Completion) -> None:
    """Three fields can ask for thinking. Together they give an effort, and the templates' two switches."""
    reasoning = chat.reasoning if isinstance(chat.reasoning, dict) else {}
    thinking = chat.thinking if isinstance(chat.thinking, dict) else {}
    asked = thinking.get("effort"), reasoning.get("effort"), reasoning.get("reasoning_effort")
    made.effort = _effort(next((each for each in asked if each is not None), chat.reasoning_effort))
    enabled = reasoning.get("enable") if reasoning.get("enabled") is None else reasoning["enabled"]
    if thinking.get("type") is not None:
        thinks = thinking["type"] != "disabled"
    elif made.effort is not None:
        thinks = made.effort != "none"
    elif isinstance(chat.thinking, dict) or _is_yes(enabled):
        thinks = True
    else:
        return
    made.kwargs = {"thinking": thinks, "enable_thinking": thinks} | made.kwargs


def _is_yes(value: Any) -> bool:
    return as_flag(value.strip()) is True if isinstance(value, str) else bool(value)


def _effort(given: Any) -> str | float | None:
    if given is None or given in EFFORTS or given == "off":
        return "none" if given == "off" else given
    try:
        if not isinstance(given, bool) and 0 <= (number := float(given)) <= 0.99:
            return number
    except (ValueError, TypeError, OverflowError):
        pass
    message = f"a reasoning effort must be one of {', '.join(EFFORTS)}, or a number from 0 to 0.99"
    raise InputError(message, "reasoning_effort")
