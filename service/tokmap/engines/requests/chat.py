"""The parts of an OpenAI chat request that can change its prompt."""

from typing import Annotated, Any, Literal

import msgspec

# The tokenizer checks the range, faster than the parser would.
TokenId = Annotated[int, msgspec.Meta(extra_json_schema={"minimum": 0})]
ReasoningEffort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
# Claude Code opens its system prompt with this line, which changes on every request.
BILLING_HEADER = "x-anthropic-billing-header"


class Chat(msgspec.Struct, kw_only=True):
    messages: list[dict[str, Any]]
    tools: list[dict[str, Any]] | None = None
    tool_choice: str | dict[str, Any] | None = None
    documents: list[dict[str, str]] | None = None
    add_generation_prompt: bool = True
    continue_final_message: bool = False
    chat_template: str | None = None
    chat_template_kwargs: dict[str, Any] | None = None
    # The engines take different values.
    reasoning_effort: str | float | None = None
    response_format: dict[str, Any] | None = None
    # They would change a picture's tokens, so a chat with pictures is refused if it has them.
    mm_processor_kwargs: dict[str, Any] | None = None
    media_io_kwargs: dict[str, Any] | None = None
    # Keeps what is cached of this request from those with another.
    cache_salt: Any = None
    # Only SGLang reads these.
    thinking: Any = None
    reasoning: Any = None
    task: Any = None
    input_ids: Any = None

    def values(self) -> dict[str, Any]:
        """By field, the JSON besides `tools` that a client may make as large and as deep as it likes."""
        if self.chat_template_kwargs or self.documents or self.response_format or self.input_ids:
            return {name: getattr(self, name) for name in _OPEN_FIELDS}
        return {"messages": self.messages}


_OPEN_FIELDS = ("messages", "chat_template_kwargs", "documents", "response_format", "input_ids")
