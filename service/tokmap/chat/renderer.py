"""The interface of every chat format: a `Renderer` turns a `Conversation` into a prompt.

A prompt is a list of spans. A span is a control token's id, or a text that is still to be encoded.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import msgspec

from tokmap.errors import InputError
from tokmap.spec import ModelInfo

Message = dict[str, Any]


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


class PictureSource(NamedTuple):
    url: str
    # The client's own name for the picture, which takes the place of its hash.
    uuid: object
    param: str
    # A name from `pictures.families`, and the settings of that family's processor that the operator replaced.
    family: str
    overrides: Mapping[str, Any]


class Trace(msgspec.Struct):
    """A prompt's text, cut into runs. All positions count characters."""

    text: str
    # Where each run starts, from 0 on, and the index of its message or -1.
    starts: list[int]
    owners: list[int]
    # The start and end, in turn, of each stretch that the model would have written.
    sampled: list[int]
    # The same for a template's {% generation %} tags, if it has any.
    tagged: list[int] | None = None
    # Why neither is right, or why only `sampled` is not.
    problem: str | None = None
    unsampled: str | None = None

    def stop(self, run: int) -> int:
        return self.starts[run + 1] if run + 1 < len(self.starts) else len(self.text)


class Report:
    """What a format says of the prompt that it has written, besides the marks in it."""

    # From a template, which cannot put marks in its text.
    trace: Trace | None = None
    # From a format whose messages are not dictionaries: the role and content of those that it marks.
    messages: list[Message] | None = None


class Conversation(msgspec.Struct):
    """What an engine has made of a request. A format writes it as it stands, and changes nothing in it."""

    # Dictionaries, unless the format has a type of its own for them.
    messages: list[Any]
    # A template's variables, or the switches of a format in code: `tools`, `reasoning_effort` and so on.
    variables: dict[str, Any] = {}
    # Whether the prompt ends inside the last message, which the model is to continue.
    is_open: bool = False
    # Whether the special tokens that are spelled in the request's own strings must stay text.
    is_untrusted: bool = False
    pictures: Sequence[PictureSource] = ()
    # Set to have the format say where each message's turn is, as `tracing.marks` describes.
    report: Report | None = None


class ChatModel(Protocol):
    """What a renderer may know of its model."""

    @property
    def info(self) -> ModelInfo: ...

    def token_to_id(self, token: str) -> int | None: ...

    def id_to_token(self, id: int) -> str | None: ...

    def layout(self, pair: bool, add_special_tokens: bool) -> Sequence[Any]:
        """In order, each special token with its `id`, and the text, whose `text` is not None."""


class Budget(msgspec.Struct, frozen=True, gc=False):
    """What one rendering may cost. `bytes` covers the prompt and every value made on the way."""

    seconds: float
    bytes: int


class OverBudget(Exception):
    """The rendering has to be done again without a budget."""


class OverLimit(InputError):
    """The chat has too much of something, so a shorter one may pass."""


class Renderer:
    """One model's chat format. Servers make one for each model at start-up, so that must cost little."""

    name: str
    # Whether it writes a conversation with a Jinja template, and not in code.
    runs_templates = False

    def __init__(self, model: ChatModel) -> None:
        """Raises UnsupportedError if the model cannot have this format."""
        self.model = model

    def render(self, conversation: Conversation, budget: Budget | None = None) -> Prompt:
        """A format whose cost is in proportion to the conversation's size may ignore `budget`."""
        raise NotImplementedError

    def fill_in_the_middle(self, prompt: str, suffix: str) -> Prompt | None:
        """A completion with a suffix, if the format has one."""
        return None
