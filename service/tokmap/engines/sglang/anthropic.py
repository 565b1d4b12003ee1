"""An Anthropic Messages request as the chat that SGLang makes of it."""

import itertools
import json
import re
from typing import Any

import msgspec

from tokmap.chat.renderer import Budget, Message
from tokmap.engines.requests.messages import AnthropicTool, Block, MessagesRequest, Thinking, Turn
from tokmap.engines.sglang import thinking, tools
from tokmap.engines.sglang.chats import Completion, Object, checked_messages, checked_tools, reread
from tokmap.engines.sglang.readers.reader import Reader
from tokmap.errors import InputError, UnsupportedError

# Anthropic runs these tools itself, and SGLang leaves them out.
_SERVER_TOOL = re.compile(r"(web_search|computer|bash|text_editor)_\d{8}")


def convert(request: MessagesRequest, reader: Reader, budget: Budget | None) -> Completion:
    turns = _uncleared(request.messages)
    messages = _messages(request.system, turns, reader, budget)
    declared = [tool for tool in request.tools or () if not _SERVER_TOOL.fullmatch(tool.type or "")]
    if reader.loads_tools and any(tool.defer_loading for tool in declared):
        raise _loading_tools()
    completion = Completion(checked_messages(messages), checked_tools([*map(_function, declared)], "tools"))
    if request.thinking:
        parser, switch = reader.options.reasoning_parser, reader.traits.thinking if reader.traits else None
        thinking.turn(completion, _thinks(request.thinking), parser, switch)
    if output := request.output_config:
        completion.effort = "max" if output.effort == "xhigh" else output.effort or completion.effort
        if output.format:
            described = {"schema": reread(output.format.schema), "strict": True}
            completion.response_format = {"type": "json_schema", "json_schema": described}
    if choice := request.tool_choice:
        completion.tool_choice = {"any": "required", "tool": None}.get(choice.type, choice.type)
        completion.chosen_tool = choice.name
        tools.check_choice(completion, {tool.name for tool in declared})
    return completion


def _loading_tools() -> UnsupportedError:
    return UnsupportedError("tools that are loaded within a conversation are not supported for this model")


def _uncleared(turns: list[Turn]) -> list[Turn]:
    """A system message can ask to be left out once the user has spoken again."""
    if not any("clear_at" in turn for turn in turns):
        return turns
    kept: list[Turn] = []
    last_user = max((at for at, turn in enumerate(turns) if turn["role"] == "user"), default=-1)
    speaker, is_waiting = None, False
    for at, turn in enumerate(turns):
        role, clears = turn["role"], turn.get("clear_at") == "next_user_message"
        if (
            (turn.get("clear_at") and role != "system")
            or (clears and speaker != "user")
            or (is_waiting and role == "user")
        ):
            message = "clear_at is for a system message after a user's, and before the assistant's"
            raise InputError(message, "messages")
        speaker, is_waiting = (speaker, is_waiting or clears) if role == "system" else (role, False)
        if not clears or at > last_user:
            kept.append(turn)
    return kept


def _messages(
    system: str | list[Block] | None, turns: list[Turn], reader: Reader, budget: Budget | None
) -> list[Message]:
    if isinstance(system, str):
        instructions = [system] if system.strip() else []
    else:
        instructions = [block.text for block in _checked(system or []) if block.type == "text" and block.text]
    merges = any(turn["role"] == "system" for turn in turns) and not reader.keeps_inline_system(budget)
    leading = [*itertools.takewhile(lambda turn: turn["role"] == "system", turns)] if merges else []
    instructions += filter(None, map(_system_text, leading))
    messages = [{"role": "system", "content": "\n".join(instructions)}] if instructions else []
    for turn in turns[len(leading) :]:
        if merges and turn["role"] == "system":
            _attach(_system_text(turn), messages)
        elif isinstance(content := turn["content"], str):
            messages.append({"role": turn["role"], "content": content})
        else:
            _add_turn(turn["role"], _checked(content), messages, reader)
    return messages


def _checked(blocks: list[Block]) -> list[Block]:
    for block in blocks:
        if block.type in ("tool_addition", "tool_removal"):
            raise UnsupportedError(f"{block.type} blocks are not supported with SGLang")
        needed = {"text": [block.text], "thinking": [block.thinking], "tool_use": [block.id, block.name]}
        if None in needed.get(block.type, ()):
            raise InputError(f"a {block.type} block lacks a field that it needs", "messages")
    return blocks


def _system_text(turn: Turn) -> str:
    if isinstance(content := turn["content"], str):
        return content.strip()
    texts = ((block.text or "").strip() for block in _checked(content) if block.type == "text")
    return "\n".join(filter(None, texts))


def _attach(text: str, messages: list[Message]) -> None:
    """For a format that takes no system message here, its text becomes a note in the user's."""
    if not text:
        return
    note, last = f"<system>{text}</system>", messages[-1] if messages else {}
    if last.get("role") not in ("user", "tool"):
        messages.append({"role": "user", "content": note})
    elif isinstance(last["content"], list):
        last["content"].append(_text(note))
    else:
        last["content"] = f"{last['content']}\n\n{note}" if last["content"] else note


def _add_turn(role: str, blocks: list[Block], messages: list[Message], reader: Reader) -> None:
    message: Message = {"role": role}
    parts: list[Object] = []
    if role == "assistant" and (reasoning := _reasoning(blocks)):
        if reader.has_place_for_reasoning():
            message["reasoning_content"] = reasoning
        elif parser := thinking.PARSERS.get(reader.options.reasoning_parser or ""):
            parts.append(_text(f"{parser.start}{reasoning}\n{parser.end}"))
    for block in blocks:
        if block.type == "tool_use":
            function = {"name": block.name, "arguments": json.dumps(reread(block.input or {}))}
            message.setdefault("tool_calls", []).append({"id": block.id, "function": function})
        elif block.type == "tool_result" and role == "user":
            if parts:
                messages.append({"role": role, "content": _content(parts)})
            parts, result = [], {"role": "tool", "tool_call_id": block.tool_use_id or block.id or ""}
            # A template looks for references only at the start of a message, so a run of them is one.
            runs = itertools.groupby(_result_parts(block, reader), lambda part: "name" in part)
            contents = [_content([*run]) for _, run in runs] or [""]
            messages += (result | {"content": content} for content in contents)
        elif block.type == "tool_result":
            texts = (part["text"] for part in _result_parts(block, reader) if "text" in part)
            parts.append(_text("Tool result: " + "\n".join(texts)))
        elif block.type == "tool_reference" and reader.loads_tools:
            raise _loading_tools()
        elif part := _part(block):
            parts.append(part)
    if parts or role != "user" or "tool_calls" in message:
        messages.append(message | ({"content": _content(parts)} if parts else {}))


def _reasoning(blocks: list[Block]) -> str:
    if any(block.type == "redacted_thinking" for block in blocks):
        raise InputError("SGLang takes no redacted_thinking block", "messages")
    return "\n".join(block.thinking for block in blocks if block.type == "thinking" and block.thinking)


def _result_parts(result: Block, reader: Reader) -> list[Object]:
    if not isinstance(result.content, list):
        return [_text(result.content)] if result.content else []
    try:
        blocks = _checked(msgspec.convert(result.content, list[Block]))
    except msgspec.ValidationError as error:
        raise InputError(f"in a tool_result's content: {error}", "messages") from None
    parts = []
    for block in blocks:
        if block.type == "tool_reference" and reader.loads_tools:
            raise _loading_tools()
        if block.type == "tool_reference" and (name := block.tool_name or block.name):
            parts.append({"type": "tool_reference", "name": name})
        elif (part := _part(block)) and part["text"]:
            parts.append(part)
    return parts


def _part(block: Block) -> Object | None:
    if block.type == "image":
        raise UnsupportedError("image blocks are not supported with SGLang")
    if block.type == "search_result":
        return _text(text) if (text := _search_result(block)) else None
    return _text(block.text) if block.type == "text" else None


def _search_result(block: Block) -> str:
    source = (
        block.source.get("url") or block.source.get("text") if type(block.source) is dict else block.source
    )
    items = block.content if isinstance(block.content, list) else []
    content = "\n".join(
        str(item["text"]) for item in items if item.get("type") == "text" and item.get("text")
    )
    lines = ("Title", block.title), ("Source", source), ("Content", content)
    return "\n".join(f"{label}: {value}" for label, value in lines if value)


def _text(text: str | None) -> Object:
    return {"type": "text", "text": text}


def _content(parts: list[Object]) -> Any:
    return parts[0].get("text", parts) if len(parts) == 1 else parts


def _function(tool: AnthropicTool) -> Object:
    if tool.type not in (None, "custom") or tool.input_schema is None:
        raise InputError(f"the tool {tool.name[:80]!r} must be a custom one, with an input_schema", "tools")
    described = {} if tool.description is None else {"description": tool.description}
    schema = tool.input_schema | {"type": tool.input_schema.get("type", "object")}
    function = {"name": tool.name, **described, "parameters": schema, "strict": bool(tool.strict)}
    return {"function": function, "defer_loading": tool.defer_loading}


def _thinks(asked: Thinking) -> bool:
    budget = asked.budget_tokens
    if asked.type == "between_tools" or (budget is not None and (asked.type != "enabled" or budget < 1024)):
        message = "thinking is disabled, adaptive, or enabled with budget_tokens of at least 1024"
        raise InputError(message, "thinking")
    return asked.type != "disabled"
