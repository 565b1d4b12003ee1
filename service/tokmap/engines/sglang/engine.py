"""SGLang's server."""

from tokmap.chat.renderer import Budget, ChatModel, Conversation, Prompt, Text
from tokmap.chat.renderers.jinja.renderer import JinjaRenderer
from tokmap.engines.engine import Api, Engine, Request
from tokmap.engines.options import ChatOptions
from tokmap.engines.requests.chat import Chat
from tokmap.engines.sglang import chats
from tokmap.engines.vllm import choice
from tokmap.engines.vllm.readers.jinja import JinjaReader
from tokmap.errors import UnsupportedError


class _Renderer(JinjaRenderer):
    def render(self, conversation: Conversation, budget: Budget | None = None) -> Prompt:
        prompt, start = super().render(conversation, budget), conversation.variables.get("_reply_start")
        return [*prompt, Text(start, parse=True)] if start else prompt


class Sglang(Engine):
    name = "sglang"
    makes_text = True

    def __init__(self, model: ChatModel, options: ChatOptions, refusal: str | None = None) -> None:
        reader = choice.reader_of(model, options)
        if not isinstance(reader, JinjaReader):
            refusal = refusal or reader.refusal or f"SGLang's {reader.renderer.name} format is not supported"
        super().__init__(model, options, refusal)
        self.renderer, self._reader = _Renderer(model), reader

    def conversation(
        self, api: Api, request: Request, untrusted: bool = False, budget: Budget | None = None
    ) -> Conversation:
        if not isinstance(self._reader, JinjaReader) or not isinstance(request, Chat):
            raise UnsupportedError(self.refusal or "only SGLang's chats are supported")
        as_parts = self._reader.configured(bool(request.tools)).as_parts
        chat, start = chats.convert(request, request.add_generation_prompt, as_parts=as_parts)
        conversation = self._reader.read("responses", chat, untrusted, budget)
        conversation.variables["_reply_start"] = start
        return conversation
