"""An Anthropic Messages request as the chat that vLLM makes of it."""

import json
import time
from collections.abc import Callable
from typing import Any

import msgspec

from tokmap.chat.checks import required
from tokmap.chat.renderer import Budget
from tokmap.engines.requests.chat import BILLING_HEADER, Chat
from tokmap.engines.requests.kept_tools import derived
from tokmap.engines.requests.messages import (
    AnthropicTool,
    AnthropicToolChoice,
    Block,
    MessagesRequest,
    Object,
    Thinking,
    ToolDefinition,
)
from tokmap.engines.vllm.probes import Probes
from tokmap.engines.vllm.readers.reader import Reader
from tokmap.engines.vllm.tools import check_choice, function_tool
from tokmap.errors import InputError

_TOOL_CHANGES = ("tool_addition", "tool_removal")
_LEAST_THINKING_BUDGET = 1024


def convert(request: MessagesRequest, reader: Reader, probes: Probes, budget: Budget | None) -> Chat:
    messages: list[Object] = []
    system = _system_texts(request.system) if request.system else []
    changes: list[Block] = []
    spell = None if reader.parses_arguments else json.dumps
    turn: Any
    for turn in request.messages:
        role, content = turn["role"], turn["content"]
        if role == "system":
            text = _inline_system_text(content, changes)
            if text and probes.keeps_inline_system(budget):
                messages.append({"role": role, "content": text})
            elif text:
                system.append(text)
        elif type(content) is str:
            turn.pop("clear_at", None)
            messages.append(turn)
        elif len(content) == 1 and (block := content[0]).type == "text" and block.text:
            messages.append({"role": role, "content": block.text})
        else:
            _add_turn(role, content, messages, spell)
    if system:
        messages.insert(0, {"role": "system", "content": "".join(system)})

    chat = Chat(messages=messages, chat_template_kwargs=request.chat_template_kwargs)
    if request.tools is not None or changes:
        chat.tools = derived(_changed(request.tools or [], changes) if changes else request.tools, _functions)
        chat.tool_choice = "auto"
    if request.tool_choice:
        chat.tool_choice = _tool_choice(request.tool_choice)
        if chat.tools:
            check_choice(chat.tool_choice, chat.tools)
    if output := request.output_config:
        if output.effort == "minimal":
            raise InputError("vLLM takes no minimal effort in the Messages API", "output_config")
        chat.reasoning_effort = output.effort
        if output.format and output.format.schema:
            named = {"name": "json_schema", "schema": output.format.schema}
            chat.response_format = {"type": "json_schema", "json_schema": named}
    if request.thinking and not _thinks(request.thinking):
        chat.reasoning_effort = probes.effort_without_thinking(budget)
    return chat


def simple_messages(request: MessagesRequest) -> list[Object] | None:
    """What `convert` gives, if that is only roles and strings."""
    if request.tool_choice or request.output_config or request.thinking or not request.messages:
        return None
    if request.tools is not None or request.chat_template_kwargs is not None:
        return None
    messages = []
    if request.system and (system := "".join(_system_texts(request.system))):
        if system.startswith(BILLING_HEADER):
            return None
        messages.append({"role": "system", "content": system})
    for turn in request.messages:
        role, content = turn["role"], turn["content"]
        if type(content) is not str:
            block: Any = content[0] if len(content) == 1 else None
            if not (block and block.type == "text" and (content := block.text)):
                return None
        if role == "system":
            return None
        messages.append({"role": role, "content": content})
    return messages


def _system_texts(system: str | list[Block]) -> list[str]:
    if isinstance(system, str):
        return [system]
    for block in system:
        if block.type in _TOOL_CHANGES:
            raise _misplaced(block, "system")
    return _texts(system)


def _inline_system_text(content: str | list[Block], changes: list[Block]) -> str:
    if isinstance(content, str):
        return "" if content.startswith(BILLING_HEADER) else content
    changes += (block for block in content if block.type in _TOOL_CHANGES)
    return "".join(_texts(content))


def _texts(blocks: list[Block]) -> list[str]:
    return [b.text for b in blocks if b.type == "text" and b.text and not b.text.startswith(BILLING_HEADER)]


def _misplaced(block: Block, param: str) -> InputError:
    return InputError(f'A {block.type} block belongs in a message with the role "system"', param)


def _add_turn(
    role: str, blocks: list[Block], messages: list[Object], spell: Callable[[Object], str] | None
) -> None:
    """The results of tools go before the rest of their turn."""
    parts: list[Object] = []
    calls: list[Object] = []
    reasoning = None
    for block in blocks:
        kind = block.type
        if kind == "text":
            if block.text:
                parts.append({"type": "text", "text": block.text})
        elif kind == "tool_use":
            arguments = block.input or {}
            function = {"name": block.name or "", "arguments": spell(arguments) if spell else arguments}
            call_id = block.id or f"call_{int(time.time())}"
            calls.append({"id": call_id, "type": "function", "function": function})
        elif kind == "tool_result":
            if role == "user":
                _add_result(block, messages)
            else:
                parts.append({"type": "text", "text": f"Tool result: {block.content or ''}"})
        elif kind == "thinking":
            if block.thinking is not None:
                reasoning = reasoning or []
                reasoning.append(block.thinking)
        elif kind == "image":
            if block.source:
                parts.append(_picture(required(block.source, dict, "An image's source")))
        elif kind == "search_result":
            raise InputError("vLLM takes no search_result block", "messages")
        elif kind in _TOOL_CHANGES:
            raise _misplaced(block, "messages")

    if not parts and role == "user":
        return
    message: Object = {"role": role}
    if parts:
        message["content"] = parts[0].get("text", parts) if len(parts) == 1 else parts
    if reasoning:
        message["reasoning"] = "".join(reasoning)
    if calls:
        message["tool_calls"] = calls
    messages.append(message)


def _add_result(block: Block, messages: list[Object]) -> None:
    content: Any = block.content or ""
    pictures = []
    if not isinstance(content, str):
        texts, references = [], []
        for item in content:
            kind = item.get("type")
            if kind == "text":
                texts.append(required(item.get("text", ""), str, "A tool_result's text"))
            elif kind == "image":
                pictures.append(_picture(required(item.get("source", {}), dict, "An image's source")))
            elif kind == "tool_reference" and (name := item.get("tool_name") or item.get("name")):
                references.append({"type": kind, "name": name})
        content = "\n".join(texts)
        if references:
            content = [*references, {"type": "text", "text": content}] if content else references
    messages.append({"role": "tool", "tool_call_id": block.tool_use_id or "", "content": content})
    if pictures := [picture for picture in pictures if picture["image_url"]["url"]]:
        messages.append({"role": "user", "content": pictures})


def _picture(source: Object) -> Object:
    if source.get("type") == "url":
        url = source.get("url", "")
    elif source.get("type") == "file":
        raise InputError("An image must come in the request, as base64: tokmap has no files", "messages")
    else:
        url = f"data:{source.get('media_type', 'image/jpeg')};base64,{source.get('data', '')}"
    return {"type": "image_url", "image_url": {"url": url}}


def _checked(tool: AnthropicTool) -> AnthropicTool:
    if tool.type not in (None, "custom"):
        raise InputError(f"Tools of type {tool.type[:80]!r} are not supported; only custom ones are", "tools")
    if tool.input_schema is None:
        raise InputError(f"The tool {tool.name[:80]!r} needs an input_schema", "tools")
    return tool


def _functions(tools: list[AnthropicTool]) -> list[Object]:
    functions = []
    for tool in map(_checked, tools):
        schema = dict(tool.input_schema or {})
        schema.setdefault("type", "object")
        functions.append(function_tool(tool.name, tool.description, schema, tool.strict, tool.defer_loading))
    return functions


def _changed(tools: list[AnthropicTool], changes: list[Block]) -> list[AnthropicTool]:
    """The tools at the conversation's end. One that is removed and added again keeps its place."""
    by_name = {tool.name: _checked(tool) for tool in tools}
    removed = set()
    for block in changes:
        change, adds = block.tool, block.type == "tool_addition"
        if change is None or (isinstance(change, ToolDefinition) and not adds):
            raise InputError(f"A {block.type} block needs a tool_reference as its tool", "messages")
        if isinstance(change, ToolDefinition):
            name = change.definition.name
            by_name[name] = _checked(change.definition)
        elif (name := change.name) not in by_name:
            raise InputError(f"A {block.type} block names {name[:80]!r}, which is not a tool", "messages")
        elif adds:
            by_name[name] = msgspec.structs.replace(by_name[name], defer_loading=None)
        if adds:
            removed.discard(name)
        else:
            removed.add(name)
    return [tool for name, tool in by_name.items() if name not in removed]


def _tool_choice(choice: AnthropicToolChoice) -> str | Object:
    if choice.type != "tool":
        return "required" if choice.type == "any" else choice.type
    if not choice.name:
        raise InputError('tool_choice needs a name when its type is "tool"', "tool_choice")
    return {"type": "function", "function": {"name": choice.name}}


def _thinks(thinking: Thinking) -> bool:
    if thinking.type == "enabled" and (thinking.budget_tokens or 0) < _LEAST_THINKING_BUDGET:
        raise InputError(f"thinking.budget_tokens must be at least {_LEAST_THINKING_BUDGET}", "thinking")
    return thinking.type in ("enabled", "adaptive")
