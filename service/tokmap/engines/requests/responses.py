"""The parts of an OpenAI Responses request that can change its prompt."""

from typing import Any, Literal

import msgspec

from tokmap.engines.requests.chat import ReasoningEffort

Object = dict[str, Any]


class Reasoning(msgspec.Struct):
    effort: ReasoningEffort | Literal["ultra"] | msgspec.UnsetType | None = msgspec.UNSET


class ResponsesRequest(msgspec.Struct, kw_only=True):
    input: str | list[Object]
    instructions: str | None = None
    tools: list[Object] | None = None
    tool_choice: Literal["auto", "none", "required"] | Object = "auto"
    reasoning: Reasoning | None = None
    chat_template_kwargs: Object | None = None
    mm_processor_kwargs: Object | None = None
    media_io_kwargs: Object | None = None
    # Earlier turns as Harmony messages, which vLLM takes for gpt-oss.
    previous_input_messages: list[Object] | None = None
    # These name something that a server keeps.
    previous_response_id: str | None = None
    conversation: str | Object | None = None
    prompt: Object | None = None

    def values(self) -> dict[str, Any]:
        """As `Chat.values`."""
        names = "input", "previous_input_messages", "chat_template_kwargs"
        return {name: getattr(self, name) for name in names}
