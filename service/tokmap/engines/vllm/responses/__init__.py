"""An OpenAI Responses request as the chat that vLLM makes of it."""

from typing import NamedTuple

import msgspec

from tokmap.chat.checks import required
from tokmap.chat.renderer import Conversation
from tokmap.engines.requests.chat import Chat
from tokmap.engines.requests.responses import Object, ResponsesRequest
from tokmap.engines.vllm.readers.reader import Reader
from tokmap.engines.vllm.responses import items, tools
from tokmap.errors import InputError


class _Checked(NamedTuple):
    input: str | list[Object]
    declared_tools: list[Object]
    # With those that a tool search loaded, which a template is not shown, so that the prompt's start stays.
    all_tools: list[Object]


def convert(request: ResponsesRequest, reader: Reader) -> Chat | Conversation:
    """The conversation itself if the format has its own way with these requests."""
    given, declared, all_tools = _checked(request)
    fields = {"input": given, "tools": all_tools, "reasoning": msgspec.to_builtins(request.reasoning)}
    if conversation := reader.read_responses(msgspec.structs.asdict(request) | fields):
        return conversation

    chat = Chat(messages=[], chat_template_kwargs=request.chat_template_kwargs)
    chat.mm_processor_kwargs, chat.media_io_kwargs = request.mm_processor_kwargs, request.media_io_kwargs
    referable: set[str] = set()
    if declared and not (
        request.tool_choice == "none" and reader.options.exclude_tools_when_tool_choice_none
    ):
        chat.tools, chat.tool_choice = tools.functions(declared), request.tool_choice
        if reader.follows_references():
            referable = {tool["function"]["name"] for tool in chat.tools}
    if isinstance(given, str):
        chat.messages = [{"role": "user", "content": given}]
    else:
        if reader.used_up_parts != "kept":
            items.use_up_custom_parts(given, reader.used_up_parts == "joined")
        chat.messages = items.as_messages(given, referable)
        if given and items.is_unfinished(given[-1]):
            chat.add_generation_prompt, chat.continue_final_message = False, True
    if request.instructions:
        chat.messages.insert(0, {"role": "system", "content": request.instructions})
    if request.reasoning and request.reasoning.effort is not msgspec.UNSET:
        chat.reasoning_effort = request.reasoning.effort
    return chat


def _checked(request: ResponsesRequest) -> _Checked:
    for name in ("previous_response_id", "conversation", "prompt"):
        if getattr(request, name) is not None:
            raise InputError(f"{name} is not supported: tokmap keeps nothing, so send the whole input", name)
    declared = tools.checked(request.tools or [], "tools")
    given = request.input
    added, loaded = [], []
    if not isinstance(given, str):
        for index, item in enumerate(given):
            kind = required(item.setdefault("type", "message"), str, "An input item's type")
            if kind == "additional_tools":
                added += tools.checked(item.get("tools"), f"input[{index}].tools")
            elif kind == "agent_message":
                given[index] = items.from_agent(item, f"input[{index}].content")
            elif kind == "tool_search_output":
                loaded += tools.checked(item.get("tools"), f"input[{index}].tools")
        given = [item for item in given if item["type"] != "additional_tools"]
        items.pair_searches(given)
    declared = tools.merged(declared, added) if added else declared
    all_tools = tools.merged(declared, tools.undeclared(declared, loaded)) if loaded else declared
    tools.check_together(all_tools, request.tool_choice)
    return _Checked(given, declared, all_tools)
