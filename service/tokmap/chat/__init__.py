"""Messages to prompt text, as a vLLM engine makes it. Jinja2 is imported when the first chat is rendered."""

from collections.abc import Sequence
from typing import Any

from tokmap.chat.request import ChatOptions, render_request
from tokmap.errors import InputError
from tokmap.spec import ModelInfo


def render(
    info: ModelInfo,
    messages: Sequence[dict[str, Any]],
    *,
    tools: Sequence[dict[str, Any]] | None = None,
    documents: Sequence[dict[str, str]] | None = None,
    add_generation_prompt: bool = True,
    continue_final_message: bool = False,
    chat_template: str | None = None,
    chat_template_kwargs: dict[str, Any] | None = None,
    reasoning_effort: str | None = None,
) -> str:
    """The prompt for an OpenAI-style chat. `chat_template` is Jinja source or a stored template's name."""
    if chat_template is not None and not isinstance(chat_template, str):
        raise InputError("chat_template must be a string", "chat_template")
    request = {
        "messages": messages,
        "tools": tools,
        "documents": documents,
        "add_generation_prompt": add_generation_prompt,
        "continue_final_message": continue_final_message,
        "chat_template_kwargs": chat_template_kwargs,
        "reasoning_effort": reasoning_effort,
    }
    options = ChatOptions(template=chat_template, trust_request_template=True)
    return "".join(render_request(info, request, options))
