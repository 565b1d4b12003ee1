"""What tokmap asks of an inference engine. One `Engine` serves one model, under one set of options."""

from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple

import msgspec

from tokmap.chat.pictures import Pictures
from tokmap.chat.renderer import Budget, ChatModel, Conversation, Message, Prompt, Renderer
from tokmap.engines.options import ChatOptions
from tokmap.engines.requests.chat import Chat
from tokmap.engines.requests.messages import MessagesRequest
from tokmap.engines.requests.responses import ResponsesRequest
from tokmap.errors import InputError
from tokmap.spec import Step

if TYPE_CHECKING:
    from tokmap.format.spec_sections import Components

# "tokenize" is a Chat or a MessagesRequest sent to a route for counting, which may read it differently.
Api = Literal["chat", "tokenize", "messages", "responses"]
Request = Chat | MessagesRequest | ResponsesRequest


class TooLong(InputError):
    reason = "too_long"


class Lengths(msgspec.Struct, gc=False):
    """What a request asks about lengths, in tokens."""

    # Of the output, and the field that asked for it.
    max_tokens: int | None = None
    max_tokens_param: str = "max_tokens"
    # Of the prompt; -1 for as many as fit.
    truncate: int | None = None
    truncation_side: Literal["left", "right"] | None = None
    # Whether the prompt is to be sent back, which needs no output.
    echoes: bool = False


class Cut(NamedTuple):
    """Without a side, BOS and the like stay. With one, truncating is a slice unless it spares them."""

    keep: int | None
    side: Literal["left", "right"] | None
    spares_added: bool = False

    @property
    def kept(self) -> slice:
        return slice(-self.keep, None) if self.keep and self.side != "right" else slice(self.keep)


class Amendments(NamedTuple):
    """How an engine's tokenizer differs from the pipeline that AutoTokenizer rebuilds."""

    # Whether it normalizes, splits and decodes as the tokenizer's file does.
    splits_as_file: bool
    post_processors: list[Step]


class Engine:
    """Servers make one for each model at start-up, so that must cost little."""

    name: ClassVar[str]
    # The format that the model gets. A model that gets none has a refusal, which says why.
    renderer: Renderer
    refusal: str | None = None
    # Whether the engine renders to text and then encodes it. If not, `add_special_tokens` adds nothing.
    makes_text = False
    # Whether the engine gives the offsets of a text that it encodes.
    has_offsets = True
    # Whether it truncates a prompt that is too long even if the request does not ask for that.
    cuts_unasked = False
    # The fields of the render routes that it passes over when it generates.
    unknown_fields: ClassVar[tuple[str, ...]] = ()

    def __init__(self, model: ChatModel, options: ChatOptions, refusal: str | None = None) -> None:
        self.model, self.options, self.refusal = model, options, refusal

    @staticmethod
    def tokenizer_mode(model: ChatModel, given: str) -> str:
        """Which of the compiled model's pipelines its tokenizer starts from."""
        return given

    @staticmethod
    def amendments(file: "Components", rebuilt: "Components") -> Amendments | None:
        """Raises UnsupportedError if its tokenizer cannot be made of those two pipelines."""
        return None

    def describe(self) -> str:
        """The format's name and why it is unchecked, if it is; or "refused: " and the reason."""
        if self.refusal:
            return f"refused: {self.refusal}"
        return f"{self.renderer.name}, unchecked: {why}" if (why := self.unchecked()) else self.renderer.name

    def unchecked(self) -> str | None:
        """Why the engine's recorded answers do not show that this model's chats get its ids."""
        return None

    def warm_up(self) -> None:
        """Does ahead of time what the first chat would."""

    def conversation(
        self, api: Api, request: Request, untrusted: bool = False, budget: Budget | None = None
    ) -> Conversation:
        """Raises OverBudget if a step costs more than `budget`, or cannot be metered."""
        raise NotImplementedError

    def simple_conversation(self, messages: list[Message], budget: Budget | None) -> Conversation:
        """A short way, for a chat with no other field, whose messages are each a role and then a string.

        The role is a user's, an assistant's, or a system's whose text has no billing header.
        """
        return self.conversation("chat", Chat(messages=messages), False, budget)

    def simple_messages(self, request: MessagesRequest) -> list[Message] | None:
        """The messages for `simple_conversation`, if the request comes to no more than that."""
        return None

    def completion_prompt(self, text: str) -> Prompt:
        """What is encoded for a text that is no chat."""
        return [text]

    def cut(self, api: Api | None, lengths: Lengths) -> Cut | None:
        """How the prompt is to be truncated, or None if nothing ever is. A completion has no `api`."""
        raise NotImplementedError

    def output_length(self, api: Api | None, lengths: Lengths, prompt_length: int) -> int | None:
        """How many tokens the engine may generate. Raises InputError if it would not run the prompt."""
        raise NotImplementedError

    def picture_hashes(self, pictures: Pictures) -> dict[str, list[str]]:
        """Under the engine's name for this kind of media."""
        raise NotImplementedError
