"""Chats from Python. docs/chat.md describes the options."""

import functools
from collections.abc import Sequence
from typing import Any

import msgspec

from tokmap import engines
from tokmap.chat.checks import array, required
from tokmap.chat.pictures import Pictures
from tokmap.chat.renderer import Conversation, Prompt
from tokmap.engines.engine import Engine
from tokmap.engines.options import ChatOptions
from tokmap.engines.requests.chat import Chat
from tokmap.engines.requests.values import as_chat
from tokmap.errors import UnsupportedError
from tokmap.runtime import encode, prompts
from tokmap.runtime.arguments import integer
from tokmap.runtime.jobs import authors, fitting
from tokmap.runtime.model import CompiledModel
from tokmap.spec import Ids


def pipeline_of(model: CompiledModel, options: ChatOptions, usual: str = "vllm") -> CompiledModel:
    """The tokenizer of the engine. Raises UnsupportedError if it cannot be reproduced."""
    kind = engines.engine_class(options.engine or usual)
    rebuilt = model.pipeline(None, kind.tokenizer_mode(model, options.tokenizer_mode)).engine_pipeline
    amendments = None if model.is_fixed else kind.amendments(model.settings, rebuilt.settings)
    if amendments is None:
        return rebuilt
    base = model if amendments.splits_as_file else rebuilt
    return base.with_settings(info=rebuilt.info, post_processors=amendments.post_processors)


def engine_of(model: CompiledModel, options: ChatOptions, usual: str = "vllm") -> Engine:
    """As `engines.choose`. It refuses all chats if the engine's pipeline cannot be reproduced."""
    try:
        pipeline = pipeline_of(model, options, usual)
    except UnsupportedError as error:
        return engines.choose(model, options, usual, str(error))
    return engines.choose(pipeline, options, usual)


class _Prepared(msgspec.Struct):
    model: CompiledModel
    engine: Engine
    chat: Chat
    is_untrusted: bool

    def rendered(self, chat: Chat) -> tuple[Conversation, Prompt]:
        conversation = self.engine.conversation("chat", chat, self.is_untrusted)
        return conversation, self.engine.renderer.render(conversation)

    def traced(self) -> tuple[authors.TracedChat, Pictures | None]:
        model, chat = self.model, self.chat
        untrusted = self.rendered(chat)[1] if self.is_untrusted else None
        conversation = self.engine.conversation("chat", chat)
        traced = authors.TracedChat(model, self.engine.renderer, conversation, chat.messages, untrusted)
        return traced, Pictures(model, conversation.pictures) if conversation.pictures else None


class Chats:
    """Keeps a model's engines from one chat to the next."""

    def __init__(self, model: CompiledModel) -> None:
        self._model = model
        self._engine = functools.lru_cache(maxsize=8)(self._choose)

    def text(self, messages: Sequence[dict[str, Any]], **options: Any) -> str:
        prepared = self._prepare(messages, **options)
        return prompts.text(prepared.model, prepared.rendered(prepared.chat)[1])

    def ids(self, messages: Sequence[dict[str, Any]], **options: Any) -> Ids:
        prepared = self._prepare(messages, **options)
        return _ids(prepared.model, *prepared.rendered(prepared.chat))

    def full(self, messages: Sequence[dict[str, Any]], **options: Any) -> authors.ChatEncoding:
        traced, pictures = self._prepare(messages, **options).traced()
        return traced.encoding(pictures)

    def next_turn(
        self, messages: Sequence[dict[str, Any]], new_messages: Sequence[dict[str, Any]], **options: Any
    ) -> Ids:
        whole = [*array(messages, "messages"), *array(new_messages, "new_messages")]
        with authors.naming_new_messages(len(messages)):
            prepared = self._prepare(whole, **options)
            authors.check_answered(prepared.chat.messages[: len(messages)])
            traced, pictures = prepared.traced()
        return traced.next_turn(len(messages), pictures)

    def fit(self, messages: Sequence[dict[str, Any]], limit: int, **options: Any) -> list[int]:
        prepared = self._prepare(messages, **options)
        model, chat = prepared.model, prepared.chat

        def count(part: Chat) -> int:
            conversation, prompt = prepared.rendered(part)
            if conversation.pictures:
                return len(_ids(model, conversation, prompt))
            return encode.count(model, prompt, False)

        check = functools.partial(prepared.engine.conversation, "chat")
        return fitting.fit(chat, integer(limit, "limit"), count, check).kept

    def _prepare(
        self,
        messages: Sequence[dict[str, Any]],
        *,
        tools: Sequence[dict[str, Any]] | None = None,
        documents: Sequence[dict[str, str]] | None = None,
        add_generation_prompt: bool = True,
        continue_final_message: bool = False,
        chat_template: str | None = None,
        chat_template_kwargs: dict[str, Any] | None = None,
        reasoning_effort: str | None = None,
        tokenizer_mode: str = "auto",
        engine: str | None = None,
        parse_special_tokens: bool = True,
    ) -> _Prepared:
        if chat_template is not None:
            required(chat_template, str, "chat_template")
        chat = as_chat(
            {
                "messages": messages,
                "tools": tools,
                "documents": documents,
                "add_generation_prompt": add_generation_prompt,
                "continue_final_message": continue_final_message,
                "chat_template_kwargs": chat_template_kwargs,
                "reasoning_effort": reasoning_effort,
            }
        )
        name = None if engine is None else required(engine, str, "engine")
        model, chosen = self._engine(chat_template, required(tokenizer_mode, str, "tokenizer_mode"), name)
        return _Prepared(model, chosen, chat, not parse_special_tokens)

    def _choose(self, template: str | None, mode: str, engine: str | None) -> tuple[CompiledModel, Engine]:
        # A template given in a call asks for that template, as --tokenizer-mode hf does on a server.
        if mode == "auto" and template is not None and self._model.info.source_format != "gguf":
            mode = "hf"
        options = ChatOptions(template, trust_request_template=True, tokenizer_mode=mode, engine=engine)
        model = pipeline_of(self._model, options)
        return model, engines.choose(model, options)


def _ids(model: CompiledModel, conversation: Conversation, prompt: Prompt) -> Ids:
    ids = prompts.ids(model, prompt)
    return Pictures(model, conversation.pictures).expand(ids) if conversation.pictures else ids
