"""A chat for SGLang's /v1/tokenize, rewritten so that a Jinja template sees what SGLang would show it."""

from typing import Any

from tokmap.chat.checks import array, required
from tokmap.chat.renderer import Message
from tokmap.engines.requests.chat import Chat
from tokmap.engines.vllm import tools
from tokmap.errors import InputError, UnsupportedError

_TEXT_TYPES = ("text", "input_text")


def convert(chat: Chat, opens_turn: bool | None, *, as_parts: bool) -> tuple[Chat, str]:
    """The chat, and the start of the assistant's reply, which is encoded by itself after the prompt."""
    if chat.continue_final_message and opens_turn is False:
        raise InputError("continue_final_message needs add_generation_prompt", "continue_final_message")
    messages = [_message(each, as_parts, f"messages[{at}]") for at, each in enumerate(chat.messages)]
    last, prefix = messages[-1] if messages else {}, ""
    if last.get("role") == "assistant" and isinstance(last["content"], str):
        if chat.continue_final_message:
            prefix = messages.pop()["content"]
        elif opens_turn is None and last.get("reasoning_content") is None:
            messages[-1] = {"role": "user", "content": last["content"]}
    converted = Chat(
        messages=messages,
        tools=_tools(chat),
        add_generation_prompt=opens_turn is not False,
        chat_template_kwargs=chat.chat_template_kwargs,
        reasoning_effort=chat.reasoning_effort,
    )
    return converted, prefix


def _message(given: Message, as_parts: bool, param: str) -> Message:
    content = given.get("content") or ""
    if not isinstance(content, str):
        parts = [required(part, dict, f"{param}.content") for part in array(content, f"{param}.content")]
        if any(part.get("type") not in _TEXT_TYPES for part in parts):
            raise UnsupportedError(f"{param}: SGLang's chats are supported with text parts only")
        if not as_parts or given.get("role") == "tool":
            content = " ".join(required(part.get("text"), str, f"{param}.content.text") for part in parts)
    return given | {"content": content}


def _tools(chat: Chat) -> list[dict[str, Any]] | None:
    """Each function's keys stay in the client's order, and those that it left out follow."""
    checked = tools.definitions(chat.tools or [])
    tools.check_choice(chat.tool_choice, checked)
    for tool, given in zip(checked, chat.tools or [], strict=True):
        function = tool["function"]
        order = [key for key in (*given["function"], "description", *function) if key in function]
        tool["function"] = {key: function[key] for key in order}
    if isinstance(chat.tool_choice, dict):
        return [tool for tool in checked if tool["function"]["name"] == chat.tool_choice["function"]["name"]]
    return checked if checked and chat.tool_choice != "none" else None
