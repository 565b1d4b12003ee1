"""An OpenAI Responses request as the chat that SGLang makes of it."""

from typing import Any

import msgspec

from tokmap.chat.checks import array, optional, optional_flag, required
from tokmap.chat.renderer import Budget, Conversation, Message
from tokmap.engines.requests.responses import ResponsesRequest
from tokmap.engines.sglang import tools
from tokmap.engines.sglang.chats import (
    EFFORTS,
    Completion,
    Object,
    checked_messages,
    checked_tools,
    json_object,
    reread,
)
from tokmap.engines.sglang.readers.reader import Reader
from tokmap.engines.sglang.responses import items
from tokmap.errors import InputError, UnsupportedError

# Only the first two reach a template. SGLang takes a shell tool only for models whose tools it rewrites.
_TOOL_TYPES = (
    *("function", "custom", "web_search", "web_search_preview", "code_interpreter", "file_search"),
    *("image_generation", "computer_use_preview", "local_shell", "mcp", "namespace", "tool_search"),
)
_REWRITES_TOOLS = ("beam", "minicpm5_moe")
# The words that the model is shown.
_DEVELOPER = "Developer instructions:"
_CUSTOM_PARAMETERS = {
    "type": "object",
    "properties": {"input": {"type": "string", "description": "The freeform text payload for this tool."}},
    "required": ["input"],
    "additionalProperties": False,
}


def convert(request: ResponsesRequest, reader: Reader, budget: Budget | None) -> Completion | Conversation:
    """The conversation itself if the model's format has its own way with these requests."""
    given = [{"role": "user", "content": request.input}] if isinstance(request.input, str) else request.input
    declared = reread(request.tools or [])
    _check(request, given, declared, reader)
    functions = checked_tools([*filter(None, map(_function, declared))], "tools")
    completion = Completion([], functions, kwargs=reread(request.chat_template_kwargs or {}))
    completion.tool_choice, completion.chosen_tool = _choice(request.tool_choice)
    tools.check_choice(completion, {tool["function"]["name"] for tool in functions})
    if request.reasoning:
        effort = completion.effort = (
            "medium" if request.reasoning.effort is msgspec.UNSET else request.reasoning.effort
        )
        if effort is not None and effort not in EFFORTS:
            raise InputError(f"reasoning.effort must be one of {', '.join(EFFORTS)}", "reasoning")
    if reader.model.info.model_type == "gpt_oss":
        from tokmap.engines.sglang.responses import harmony

        return harmony.read(reader.model, request.instructions, given, declared, completion, budget)

    if completion.effort is not None:
        thinks = completion.effort != "none"
        completion.kwargs = {"thinking": thinks, "enable_thinking": thinks} | completion.kwargs
    messages = [{"role": "system", "content": request.instructions}] if request.instructions else []
    for item in given:
        if message := _message(item, reader, budget):
            _add(message, messages)
    has_system = any(message.get("role") == "system" for message in messages)
    merged = _with_one_system(messages) if has_system else messages
    if merged != messages and not reader.keeps_inline_system(budget):
        messages = merged
    completion.messages = checked_messages(messages)
    return completion


def _check(request: ResponsesRequest, given: list[Object], declared: list[Object], reader: Reader) -> None:
    if request.previous_response_id is not None:
        message = "previous_response_id is not supported: tokmap keeps nothing, so send the whole input"
        raise InputError(message, "previous_response_id")
    items.check_arguments(given)
    if declared and reader.model.info.model_type in _REWRITES_TOOLS:
        raise UnsupportedError("SGLang rewrites this model's tools in the Responses API, which tokmap lacks")
    for tool in declared:
        kind = tool.get("type")
        if kind not in _TOOL_TYPES:
            raise InputError(f"a tool's type must be one of {', '.join(_TOOL_TYPES)}", "tools")
        is_loaded = kind in ("tool_search", "namespace") or (
            kind in _TOOL_TYPES[:2] and tool.get("defer_loading")
        )
        if is_loaded and reader.loads_tools:
            raise UnsupportedError(
                "namespaces, tool searches and deferred tools are not supported for this model"
            )


def _function(tool: Object) -> Object | None:
    name, description = optional(tool, "name", str, "tools."), optional(tool, "description", str, "tools.")
    parameters, form = optional(tool, "parameters", dict, "tools."), optional(tool, "format", dict, "tools.")
    if "strict" in tool and tool["strict"] is None:
        raise InputError("SGLang takes no null as a tool's `strict`", "tools")
    if tool["type"] == "custom" and name:
        lines, parameters = [description] if description else [], _CUSTOM_PARAMETERS
        if form and form.get("type") == "grammar":
            syntax, definition = form.get("syntax") or "lark", form.get("definition") or ""
            lines.append(f"The payload must conform to this {syntax} grammar:\n{definition}")
        description = "\n\n".join(lines) or None
    elif tool["type"] != "function":
        return None
    elif not name:
        raise InputError("a function tool needs a name", "tools")
    strict = bool(optional_flag(tool, "strict", "tools."))
    return {
        "function": {"name": name, "description": description, "parameters": parameters, "strict": strict}
    }


def _choice(given: str | Object) -> tuple[str | None, str | None]:
    if isinstance(given, str):
        return given, None
    name = given.get("name") or (optional(given, "function", dict, "tool_choice.") or {}).get("name")
    is_named = given.get("type") in ("function", "custom") and name
    return (None, required(name, str, "tool_choice.name")) if is_named else ("auto", None)


def _message(item: Object, reader: Reader, budget: Budget | None) -> Message | None:
    kind = item.get("type")
    if kind in items.CALLS:
        arguments = items.arguments(item)
        function = {
            "name": item.get("name"),
            "arguments": "{}" if json_object(arguments) is None else arguments,
        }
        return {
            "role": "assistant",
            "tool_calls": [{"id": item.get("call_id") or item.get("id"), "function": function}],
        }
    if kind in items.OUTPUTS:
        parts = item["output"] if reader.is_multimodal and isinstance(item.get("output"), list) else []
        if any(isinstance(part, dict) and part.get("type") in ("input_image", "image_url") for part in parts):
            raise UnsupportedError("pictures are not supported with SGLang")
        return {"role": "tool", "tool_call_id": item.get("call_id"), "content": items.output_text(item)}
    if kind == "reasoning":
        texts = ("\n".join(filter(None, items.texts(item.get(key)))) for key in ("summary", "content"))
        text = next(filter(None, texts), "") or items.packed_reasoning(item, budget)
        return {"role": "assistant", "reasoning_content": text} if text else None
    if kind not in (None, "message"):
        raise InputError(f"SGLang takes no input item of type {str(kind)[:80]!r}", "input")
    message = {
        key: value for key, value in item.items() if value is not None and key not in ("id", "status", "type")
    }
    if not isinstance(content := message.get("content", ""), str):
        message["content"] = content = [
            _part(required(part, dict, "input.content")) for part in array(content, "input.content")
        ]
    if message.get("role") == "developer":
        message |= {"role": "system", "content": _labelled(content) if "content" in message else None}
    return message or {"role": None}


def _part(part: Object) -> Object:
    if part.get("type") in ("input_text", "output_text"):
        return {"type": "text", "text": part.get("text", "")}
    return {"type": "image_url"} if part.get("type") == "input_image" else {**part}


def _labelled(content: str | list[Object]) -> str | list[Object]:
    if isinstance(content, str):
        return f"{_DEVELOPER}\n{content}"
    for part in content:
        if isinstance(part.get("text"), str):
            part["text"] = f"{_DEVELOPER}\n{part['text']}"
            return content
    return [{"type": "text", "text": _DEVELOPER}, *content]


def _add(message: Message, messages: list[Message]) -> None:
    """The items of one turn of the assistant's become one message."""
    last = messages[-1] if messages else {}
    if not message.get("role") == last.get("role") == "assistant" or not (
        last.get("phase") == message.get("phase")
        or last.keys() == {"role", "reasoning_content"}
        or (last.get("phase") == "commentary" and message.keys() == {"role", "tool_calls"})
    ):
        messages.append(message)
        return
    if "phase" in message:
        last["phase"] = message["phase"]
    if (added := message.get("content", "")) != "":
        last["content"] = _joined(last.get("content", ""), added)
    if calls := message.get("tool_calls"):
        last["tool_calls"] = [*array(last.get("tool_calls", []), "input"), *array(calls, "input")]
    if reasoning := message.get("reasoning_content"):
        earlier = last.get("reasoning_content")
        last["reasoning_content"] = f"{earlier}\n{reasoning}" if earlier else reasoning


def _joined(first: Any, second: Any) -> Any:
    if first == "":
        return second
    if isinstance(first, str) and isinstance(second, str):
        return f"{first}\n\n{second}"
    lists = ([{"type": "text", "text": each}] if isinstance(each, str) else each for each in (first, second))
    return [part for parts in lists for part in parts]


def _with_one_system(messages: list[Message]) -> list[Message]:
    texts: list[Any] = []
    for content in (message.get("content") for message in messages if message.get("role") == "system"):
        texts += [part.get("text") for part in content] if isinstance(content, list) else [content]
    texts = [text for text in texts if isinstance(text, str)]
    others = [message for message in messages if message.get("role") != "system"]
    return [{"role": "system", "content": "\n\n".join(texts)}, *others] if texts else others
