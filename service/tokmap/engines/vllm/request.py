"""A chat's fields other than its messages, checked and merged with the operator's settings as vLLM does."""

from typing import Any

from tokmap.chat.checks import optional
from tokmap.engines.engine import Api
from tokmap.engines.options import ChatOptions
from tokmap.engines.requests.chat import Chat
from tokmap.engines.requests.kept_tools import derived
from tokmap.engines.vllm import tools
from tokmap.errors import InputError

# Arguments of transformers' apply_chat_template, which vLLM keeps for itself.
_RESERVED_KWARGS = frozenset(
    {"conversation", "max_length", "padding", "return_dict", "return_tensors", "tokenize", "tokenizer_kwargs"}
)


def tool_definitions(api: Api, chat: Chat, options: ChatOptions) -> list[dict[str, Any]] | None:
    """The tools that the prompt is to describe."""
    if chat.tools is None and chat.tool_choice is None:
        return None
    # A converted request has them in their final form, and an empty list of them reaches the format.
    definitions = chat.tools
    if api != "messages" and api != "responses":
        definitions = derived(chat.tools or [], tools.definitions) or None
        tools.check_choice(chat.tool_choice, definitions or [])
    if chat.tool_choice == "none" and options.exclude_tools_when_tool_choice_none:
        return None
    return definitions


def template_sent(chat: Chat, options: ChatOptions) -> str | None:
    nested = None
    if chat.chat_template_kwargs:
        nested = optional(chat.chat_template_kwargs, "chat_template", str, "chat_template_kwargs.")
    if (chat.chat_template is not None or nested is not None) and not options.trust_request_chat_template:
        raise InputError(
            "a chat template in a request is refused unless the server has --trust-request-chat-template",
            "chat_template",
        )
    # In vLLM, one among the kwargs ranks below the server's.
    return chat.chat_template or (nested if options.chat_template is None else None)


def effort(asked: Any, options: ChatOptions) -> str | None:
    return None if asked is None else options.reasoning_effort_map.get(asked, str(asked))


def template_arguments(api: Api, chat: Chat, options: ChatOptions) -> dict[str, Any]:
    """What vLLM passes to a format beside the messages. Tools and documents are absent if there are none."""
    if chat.add_generation_prompt and chat.continue_final_message:
        raise InputError(
            "continue_final_message needs add_generation_prompt to be false", "continue_final_message"
        )
    arguments = {**options.default_chat_template_kwargs}
    if (definitions := tool_definitions(api, chat, options)) is not None:
        arguments["tools"] = definitions
    if kwargs := chat.chat_template_kwargs:
        if reserved := _RESERVED_KWARGS & kwargs.keys():
            names = ", ".join(sorted(reserved))
            raise InputError(f"chat_template_kwargs cannot set {names}", "chat_template_kwargs")
        if api == "responses" and not options.default_chat_template_kwargs:
            arguments = kwargs | arguments
        arguments.update((name, value) for name, value in kwargs.items() if value not in (None, "auto"))
    arguments["add_generation_prompt"] = chat.add_generation_prompt
    arguments["continue_final_message"] = chat.continue_final_message
    if chat.documents is not None:
        arguments["documents"] = chat.documents
    if (mapped := effort(chat.reasoning_effort, options)) is not None:
        arguments["reasoning_effort"] = mapped
        if not kwargs or "enable_thinking" not in kwargs:
            arguments["enable_thinking"] = mapped != "none"
    return arguments
