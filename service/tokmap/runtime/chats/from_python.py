"""Chats from Python. docs/chat.md describes the options."""

import functools
from collections.abc import Sequence
from typing import Any

from tokmap.chat.checks import array, required
from tokmap.engines.options import ENGINE_NAMES, TOKENIZER_MODES, ChatOptions
from tokmap.engines.requests.chat import Chat
from tokmap.engines.requests.values import as_chat
from tokmap.errors import InputError
from tokmap.runtime import prompts
from tokmap.runtime.arguments import integer
from tokmap.runtime.chats.setup import Setup
from tokmap.runtime.chats.steps import Steps
from tokmap.runtime.costs.estimate import Estimate
from tokmap.runtime.jobs import authors
from tokmap.runtime.model import CompiledModel
from tokmap.spec import Ids


class Chats:
    """Keeps a model's engines from one chat to the next."""

    def __init__(self, model: CompiledModel) -> None:
        self._model = model
        self._setup = functools.lru_cache(maxsize=8)(self._set_up)

    def text(self, messages: Sequence[dict[str, Any]], **options: Any) -> str:
        steps, chat = self._prepare(messages, **options)
        return prompts.text(steps.model.for_engine, steps.prompt("chat", chat)[1])

    def ids(self, messages: Sequence[dict[str, Any]], **options: Any) -> Ids:
        steps, chat = self._prepare(messages, **options)
        return steps.ids("chat", chat)

    def full(self, messages: Sequence[dict[str, Any]], **options: Any) -> authors.ChatEncoding:
        steps, chat = self._prepare(messages, **options)
        return steps.labelled(chat)

    def next_turn(
        self, messages: Sequence[dict[str, Any]], new_messages: Sequence[dict[str, Any]], **options: Any
    ) -> Ids:
        whole = [*array(messages, "messages"), *array(new_messages, "new_messages")]
        with authors.naming_new_messages(len(messages)):
            steps, chat = self._prepare(whole, **options)
        return steps.next_turn(chat, len(messages))

    def fit(self, messages: Sequence[dict[str, Any]], limit: int, **options: Any) -> list[int]:
        steps, chat = self._prepare(messages, **options)
        return steps.fit("chat", chat, integer(limit, "limit"), steps.count).kept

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
    ) -> tuple[Steps, Chat]:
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
        setup = self._setup(chat_template, required(tokenizer_mode, str, "tokenizer_mode"), name)
        return Steps(setup, Estimate(), 0, not parse_special_tokens), chat

    def _set_up(self, template: str | None, mode: Any, engine: Any) -> Setup:
        if engine is not None and engine not in ENGINE_NAMES:
            raise InputError(f"engine must be one of {', '.join(ENGINE_NAMES)}", "engine")
        if mode not in TOKENIZER_MODES:
            raise InputError(f"tokenizer_mode must be one of {', '.join(TOKENIZER_MODES)}", "tokenizer_mode")
        # A template given in a call asks for that template, as --tokenizer-mode hf does on a server.
        if mode == "auto" and template is not None and self._model.info.source_format != "gguf":
            mode = "hf"
        options = ChatOptions(
            chat_template=template, trust_request_chat_template=True, tokenizer_mode=mode, engine=engine
        )
        return Setup(self._model, options)
