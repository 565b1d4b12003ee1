"""The base of the readers, which declares how vLLM treats a format."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from tokmap.chat.pictures.families import BY_MODEL_TYPE
from tokmap.chat.renderer import Budget, ChatModel, Conversation, Message, PictureSource, Renderer
from tokmap.engines.engine import Api
from tokmap.engines.options import ChatOptions
from tokmap.engines.requests.chat import Chat
from tokmap.engines.vllm import pictures, request
from tokmap.errors import UnsupportedError


class Reader:
    format: ClassVar[type[Renderer]]
    # Why an ordinary chat cannot be read.
    refusal: str | None = None
    # What the format was compared with, if not with the code that vLLM runs.
    unchecked: str | None = None
    # These two are as in `Engine`.
    makes_text = False
    has_offsets = True
    # Whether the chat route heeds truncate_prompt_tokens.
    truncates_chats = True
    # Whether a system message of the Messages API may follow a user's. None leaves it to the template.
    keeps_inline_system: bool | None = False
    # Whether a call's arguments are parsed for the format, so that they need not be written first.
    parses_arguments = False
    # Whether the format gets the messages as vLLM rewrites them, and not as they were sent.
    rewrites_messages = True
    # What becomes of a list of parts that vLLM holds in an iterator, which its first reading uses up.
    used_up_parts: Literal["kept", "lost", "joined"] = "kept"

    def __init__(self, model: ChatModel, options: ChatOptions) -> None:
        """Raises UnsupportedError if the model cannot have this format."""
        self.model, self.options, self.renderer = model, options, self.format(model)

    def warm_up(self) -> None:
        pass

    def read(self, api: Api, chat: Chat, untrusted: bool, budget: Budget | None) -> Conversation:
        """`api` is that of the request from which the chat was made."""
        raise NotImplementedError

    def read_simple(self, messages: list[Message], budget: Budget | None) -> Conversation:
        return self.read("chat", Chat(messages=messages), False, budget)

    def read_responses(self, body: Mapping[str, Any]) -> Conversation | None:
        """None unless the format has its own way with these requests, without a chat."""
        return None

    def find_pictures(self, chat: Chat) -> list[PictureSource]:
        """Of a chat that has been read, in the order in which the prompt has them."""
        return pictures.find(chat, BY_MODEL_TYPE.get(self.model.info.model_type), self.options)

    def follows_references(self) -> bool:
        """Whether the format prints a tool's definition for a tool_reference part."""
        return False

    def arguments(self, api: Api, chat: Chat) -> dict[str, Any]:
        """For a format in code, which passes over a request's template once that has been allowed."""
        request.template_sent(chat, self.options)
        return request.template_arguments(api, chat, self.options)


class Refusal(Reader):
    """Stands in for a format that tokmap cannot reproduce, so that the model's other routes still work."""

    format = Renderer

    def __init__(self, model: ChatModel, options: ChatOptions, reason: str) -> None:
        super().__init__(model, options)
        self.refusal = reason

    def read(self, api: Api, chat: Chat, untrusted: bool, budget: Budget | None) -> Conversation:
        raise UnsupportedError(self.refusal)
