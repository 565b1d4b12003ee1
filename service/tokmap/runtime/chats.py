"""Chats from Python. docs/chat.md describes the options."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tokmap import engines
from tokmap.chat.checks import required
from tokmap.chat.pictures import Pictures
from tokmap.chat.renderer import Conversation, Prompt
from tokmap.engines.engine import Engine
from tokmap.engines.options import ChatOptions
from tokmap.engines.requests.chat import Chat
from tokmap.engines.requests.values import as_chat
from tokmap.errors import UnsupportedError
from tokmap.runtime import encode, prompts
from tokmap.runtime.arguments import integer
from tokmap.runtime.jobs import fitting
from tokmap.runtime.model import CompiledModel
from tokmap.spec import Ids


def engine_of(model: CompiledModel, options: ChatOptions, usual: str = "vllm") -> Engine:
    """As `engines.choose`. It refuses all chats if the engine's pipeline cannot be reproduced."""
    try:
        pipeline = model.pipeline(None, options.tokenizer_mode).engine_pipeline
    except UnsupportedError as error:
        return engines.choose(model, options, usual, str(error))
    return engines.choose(pipeline, options, usual)


class Chats:
    """Keeps a model's engines from one chat to the next."""

    def __init__(self, model: CompiledModel) -> None:
        self._model = model
        self._engine = functools.lru_cache(maxsize=8)(self._choose)

    def text(self, messages: Sequence[dict[str, Any]], **options: Any) -> str:
        model, chat, render = self._prepare(messages, **options)
        return prompts.text(model, render(chat)[1])

    def ids(self, messages: Sequence[dict[str, Any]], **options: Any) -> Ids:
        model, chat, render = self._prepare(messages, **options)
        return _ids(model, *render(chat))

    def fit(self, messages: Sequence[dict[str, Any]], limit: int, **options: Any) -> list[int]:
        model, chat, render = self._prepare(messages, **options)

        def count(part: Chat) -> int:
            conversation, prompt = render(part)
            if conversation.pictures:
                return len(_ids(model, conversation, prompt))
            return encode.count(model, prompt, False)

        return fitting.fit(chat, integer(limit, "limit"), count).kept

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
    ) -> tuple[CompiledModel, Chat, Callable[[Chat], tuple[Conversation, Prompt]]]:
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

        def render(chat: Chat) -> tuple[Conversation, Prompt]:
            conversation = chosen.conversation("chat", chat, not parse_special_tokens)
            return conversation, chosen.renderer.render(conversation)

        return model, chat, render

    def _choose(self, template: str | None, mode: str, engine: str | None) -> tuple[CompiledModel, Engine]:
        # A template given in a call asks for that template, as --tokenizer-mode hf does on a server.
        if mode == "auto" and template is not None and self._model.info.source_format != "gguf":
            mode = "hf"
        options = ChatOptions(template, trust_request_template=True, tokenizer_mode=mode, engine=engine)
        model = self._model.pipeline(None, mode).engine_pipeline
        return model, engines.choose(model, options)


def _ids(model: CompiledModel, conversation: Conversation, prompt: Prompt) -> Ids:
    ids = prompts.ids(model, prompt)
    return Pictures(model, conversation.pictures).expand(ids) if conversation.pictures else ids
