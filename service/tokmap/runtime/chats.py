"""Chats from Python. docs/chat.md describes the options."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tokmap.chat import pictures
from tokmap.chat.checks import required
from tokmap.chat.choice import Refusal, choose
from tokmap.chat.options import ChatOptions
from tokmap.chat.renderer import Chat, Prompt, Renderer
from tokmap.chat.values import as_chat
from tokmap.errors import UnsupportedError
from tokmap.runtime import encode, prompts
from tokmap.runtime.arguments import integer
from tokmap.runtime.jobs import fitting
from tokmap.runtime.model import CompiledModel
from tokmap.spec import Ids


def renderer_of(model: CompiledModel, options: ChatOptions) -> Renderer:
    """A Refusal where the engine's format or pipeline cannot be reproduced."""
    try:
        return choose(model.pipeline(None, options.mode).engine_pipeline, options)
    except UnsupportedError as error:
        return Refusal(model, options, str(error))


class Chats:
    """Keeps a model's renderers from one chat to the next."""

    def __init__(self, model: CompiledModel) -> None:
        self._model = model
        self._renderer = functools.lru_cache(maxsize=8)(self._choose)

    def text(self, messages: Sequence[dict[str, Any]], **options: Any) -> str:
        model, chat, render = self._prepare(messages, **options)
        return prompts.text(model, render(chat))

    def ids(self, messages: Sequence[dict[str, Any]], **options: Any) -> Ids:
        model, chat, render = self._prepare(messages, **options)
        return _ids(model, chat, render(chat))

    def fit(self, messages: Sequence[dict[str, Any]], limit: int, **options: Any) -> list[int]:
        model, chat, render = self._prepare(messages, **options)

        def count(part: Chat) -> int:
            prompt = render(part)
            if pictures.find(model, part):
                return len(_ids(model, part, prompt))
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
        parse_special_tokens: bool = True,
    ) -> tuple[CompiledModel, Chat, Callable[[Chat], Prompt]]:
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
        model, renderer = self._renderer(chat_template, required(tokenizer_mode, str, "tokenizer_mode"))
        return model, chat, lambda chat: renderer.render(chat, not parse_special_tokens)

    def _choose(self, template: str | None, mode: str) -> tuple[CompiledModel, Renderer]:
        options = ChatOptions(template, trust_request_template=True, tokenizer_mode=mode)
        model = self._model.pipeline(None, options.mode).engine_pipeline
        return model, choose(model, options)


def _ids(model: CompiledModel, chat: Chat, prompt: Prompt) -> Ids:
    ids = prompts.ids(model, prompt)
    sources = pictures.find(model, chat)
    return pictures.Pictures(model, sources).expand(ids) if sources else ids
