"""The parts of an Anthropic Messages request that can change its prompt."""

from operator import attrgetter
from typing import Annotated, Any, Literal, NotRequired, TypedDict

import msgspec

Effort = Literal["low", "medium", "high", "xhigh", "max"]
Object = dict[str, Any]


class AnthropicTool(msgspec.Struct):
    name: str
    # Optional here so that one of Anthropic's own tools is refused for its type, not for lacking this.
    input_schema: Object | None = None
    type: str | None = None
    description: str | None = None
    strict: bool | None = None
    defer_loading: bool | None = None


class ToolReference(msgspec.Struct, tag="tool_reference"):
    name: str


class ToolDefinition(msgspec.Struct, tag="tool_definition"):
    definition: AnthropicTool


class Block(msgspec.Struct, gc=False):
    type: Literal[
        "text",
        "image",
        "tool_use",
        "tool_result",
        "tool_reference",
        "thinking",
        "redacted_thinking",
        "tool_addition",
        "tool_removal",
        "search_result",
    ]
    text: str | None = None
    source: Object | str | None = None
    title: Any = None
    tool_name: Any = None
    id: str | None = None
    tool_use_id: str | None = None
    name: str | None = None
    input: Object | None = None
    content: str | list[Object] | None = None
    thinking: str | None = None
    tool: ToolReference | ToolDefinition | None = None


# A dictionary, so that a turn with only a string is a chat's message as it stands.
class Turn(TypedDict):
    role: Literal["user", "assistant", "system"]
    content: str | list[Block]
    clear_at: NotRequired[Any]


class AnthropicToolChoice(msgspec.Struct):
    type: Literal["auto", "any", "tool", "none"]
    name: str | None = None


class OutputFormat(msgspec.Struct):
    type: Literal["json_schema"] = "json_schema"
    schema: Object | None = None


class OutputConfig(msgspec.Struct):
    effort: Effort | Literal["minimal"] | None = None
    format: OutputFormat | None = None


class Thinking(msgspec.Struct):
    type: Literal["enabled", "disabled", "adaptive", "between_tools"]
    budget_tokens: int | None = None


class MessagesRequest(msgspec.Struct, kw_only=True):
    model: Annotated[str, msgspec.Meta(min_length=1)]
    messages: list[Turn]
    system: str | list[Block] | None = None
    tools: list[AnthropicTool] | None = None
    tool_choice: AnthropicToolChoice | None = None
    thinking: Thinking | None = None
    output_config: OutputConfig | None = None
    chat_template_kwargs: Object | None = None
    cache_salt: Any = None

    def values(self) -> dict[str, Any]:
        """As `Chat.values`."""
        blocks = [
            block for turn in self.messages if type(turn["content"]) is list for block in turn["content"]
        ]
        return {
            "messages": [*self.messages, *map(_open_fields, blocks)],
            "chat_template_kwargs": self.chat_template_kwargs,
            "output_config": self.output_config
            and self.output_config.format
            and self.output_config.format.schema,
        }


_open_fields = attrgetter("input", "content", "source")
