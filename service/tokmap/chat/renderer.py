"""What every chat format has in common: a chat goes in, and a prompt of spans comes out."""

from typing import Any, ClassVar, Literal, NamedTuple, Protocol

import msgspec

from tokmap.chat.options import ChatOptions
from tokmap.spec import ModelInfo

ReasoningEffort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


class Text(NamedTuple):
    """Encoded on its own. Without `parse`, the special tokens spelled in it stay text."""

    text: str
    parse: bool = False


class Typed(NamedTuple):
    """Joins the text around it as a string does, but no special token is read from any part of it."""

    text: str


class Verbatim(Typed):
    """As Typed, but no added token at all is read from it."""

    __slots__ = ()
    bars_added_tokens = True


# Neighbouring strings are one text, in which added tokens are parsed. An integer is a control id.
Span = str | Text | Typed | int
Prompt = list[Span]


class Chat(msgspec.Struct, kw_only=True):
    """The fields of an OpenAI-style chat request that can change its prompt. A renderer only reads them."""

    # The kind of vLLM route that it came by, since some formats are not the same on each.
    route: ClassVar[Literal["chat", "tokenize", "messages", "responses"]] = "chat"

    messages: list[dict[str, Any]]
    tools: list[dict[str, Any]] | None = None
    tool_choice: str | dict[str, Any] | None = None
    documents: list[dict[str, str]] | None = None
    add_generation_prompt: bool = True
    continue_final_message: bool = False
    chat_template: str | None = None
    chat_template_kwargs: dict[str, Any] | None = None
    reasoning_effort: ReasoningEffort | None = None
    response_format: dict[str, Any] | None = None
    # They would change a picture's tokens, so a chat with pictures is refused if it has them.
    mm_processor_kwargs: dict[str, Any] | None = None
    media_io_kwargs: dict[str, Any] | None = None


class ChatModel(Protocol):
    """What a renderer may know of its model."""

    @property
    def info(self) -> ModelInfo: ...

    def token_to_id(self, token: str) -> int | None: ...


class Budget(msgspec.Struct, frozen=True, gc=False):
    """What one rendering may cost. `bytes` covers the prompt and every value made on the way."""

    seconds: float
    bytes: int


class OverBudget(Exception):
    """The rendering has to be done again without a budget."""


class Renderer:
    """One model's chat format. Servers make one for each model at start-up, so that must cost little."""

    name: str
    # Whether the engine renders to text and then encodes it. If not, `add_special_tokens` adds nothing.
    makes_text = False
    # Whether the engine gives the offsets of a text that it encodes.
    has_offsets = True
    # Whether the engine's chat route heeds truncate_prompt_tokens.
    truncates_chats = True
    # Why an ordinary chat cannot be rendered.
    refusal: str | None = None

    def __init__(self, model: ChatModel, options: ChatOptions) -> None:
        """Raises UnsupportedError if the model cannot have this format."""
        self.model, self.options = model, options

    def render(self, chat: Chat, untrusted: bool = False, budget: Budget | None = None) -> Prompt:
        """With `untrusted`, no special token comes from the chat's own strings.

        A format whose cost is in proportion to the chat's size may ignore `budget`.
        """
        raise NotImplementedError

    def render_simple(self, messages: list[dict[str, Any]], budget: Budget | None) -> Prompt:
        """As `render`, for a chat with no other field, whose messages would not be rewritten.

        Each is a role and then a string: a user's, an assistant's, or a system's without a billing header.
        """
        return self.render(Chat(messages=messages), False, budget)

    def warm_up(self) -> None:
        """Does ahead of time what the first chat would."""

    def fill_in_the_middle(self, prompt: str, suffix: str) -> Prompt | None:
        """A completion with a suffix, if the format has one."""
        return None
