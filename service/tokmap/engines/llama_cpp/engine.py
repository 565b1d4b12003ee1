"""Chats as llama-server renders and encodes them. Jinja2 is imported when the first one is rendered."""

import contextlib
import time
from typing import TYPE_CHECKING, Any, NamedTuple

from tokmap.chat.renderer import Budget, ChatModel, Conversation, Message, OverBudget, Prompt, Typed
from tokmap.chat.renderers.jinja.renderer import JinjaConversation, JinjaRenderer
from tokmap.engines.engine import Api
from tokmap.engines.llama_cpp import abilities, conversation, families
from tokmap.engines.options import ChatOptions
from tokmap.engines.requests.chat import Chat
from tokmap.engines.vllm import request
from tokmap.engines.vllm.engine import Vllm
from tokmap.engines.vllm.readers.reader import Reader
from tokmap.engines.vllm.templates import selection
from tokmap.errors import InputError, TokmapError, UnsupportedError

if TYPE_CHECKING:
    from tokmap.chat.renderers.jinja.template import Template

# For a model that has no template.
_CHATML = (
    "{% for turn in messages %}<|im_start|>{{ turn.role }}\n{{ turn.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
_WARM_UP = Budget(1, 1 << 24)


class _Prepared(NamedTuple):
    template: "Template"
    abilities: conversation.Abilities
    family: families.Family


class LlamaCpp(Vllm):
    """Its chats are its own. It has no render routes, so those of vLLM's follow vLLM in everything else."""

    name = "llama_cpp"

    def choose(self, model: ChatModel, options: ChatOptions) -> Reader:
        return _Reader(model, options)


class _Conversation(JinjaConversation, kw_only=True):
    family: families.Family
    # The start of the assistant's reply, which follows the template's output.
    prefill: str | None


class _Renderer(JinjaRenderer):
    """Adds what llama-server puts around a template's output."""

    name = "llama.cpp"

    def render(self, conversation: Conversation, budget: Budget | None = None) -> Prompt:
        assert isinstance(conversation, _Conversation)
        spans: Any = super().render(conversation, budget)
        prompt = ([*filter(None, spans)] or [""]) if conversation.is_untrusted else ["".join(spans)]
        if isinstance(prompt[-1], str):
            opens_turn = bool(conversation.variables.get("add_generation_prompt"))
            prompt[-1] = conversation.family.ending(prompt[-1], opens_turn)
        before, after = self._take_ends(prompt)
        if prefill := conversation.prefill:
            prompt.append(Typed(prefill) if conversation.is_untrusted else prefill)
        return [*before, *prompt, *after]

    def _take_ends(self, prompt: Prompt) -> tuple[Prompt, Prompt]:
        """The ids that a GGUF model puts around any prompt. They are cut off the text, to come once."""
        info, ends = self.model.info, []
        for role, at, cut in ("bos", 0, str.removeprefix), ("eos", -1, str.removesuffix):
            is_added = info.source_format == "gguf" and info.tokenizer_config.get(f"add_{role}_token")
            id = self.model.token_to_id(info.roles[role]) if is_added and role in info.roles else None
            if id is not None and isinstance(text := prompt[at], str):
                prompt[at] = cut(text, info.roles[role])
            ends.append(id)
        before, after = ends
        return [] if before is None else [before], [] if after is None else [after]


class _Reader(Reader):
    format = _Renderer

    def __init__(self, model: ChatModel, options: ChatOptions) -> None:
        super().__init__(model, options)
        self._tokens = {f"{role}_token": model.info.roles.get(role, "") for role in ("bos", "eos")}
        # By whether a chat has tools.
        self._prepared: dict[bool, _Prepared] = {}

    def warm_up(self) -> None:
        for has_tools in (False, True):
            with contextlib.suppress(TokmapError, OverBudget):
                self._configured(has_tools, _WARM_UP)

    def read(self, api: Api, chat: Chat, untrusted: bool, budget: Budget | None) -> Conversation:
        sent = request.template_sent(chat, self.options)
        if budget and (sent or untrusted):
            raise OverBudget
        tools = conversation.tools(chat.tools or [])
        prepared = self._sent(sent) if sent else self._configured(bool(tools), budget)
        messages = conversation.messages(
            chat.messages, prepared.abilities, keeps_developer=prepared.family.is_harmony
        )
        variables = self._variables(chat, prepared) | ({"tools": tools} if tools else {})
        prefill = _take_prefill(chat, messages, prepared.abilities)
        if chat.add_generation_prompt or prefill is not None:
            variables["add_generation_prompt"] = True
        if not prepared.abilities.system:
            messages = conversation.without_system(messages)
        prepared.family.adjust(messages)
        sent_names = [*(chat.chat_template_kwargs or ()), *["tools"] * bool(tools)]
        return _Conversation(
            messages,
            variables,
            is_untrusted=untrusted,
            template=prepared.template,
            sent_variables=sent_names,
            family=prepared.family,
            prefill=prefill,
        )

    def _variables(self, chat: Chat, prepared: _Prepared) -> dict[str, Any]:
        given = {**self.options.default_chat_template_kwargs, **(chat.chat_template_kwargs or {})}
        if isinstance(given.get("enable_thinking"), str):
            raise InputError("enable_thinking must be true or false", "chat_template_kwargs")
        dates = {"datetime": time.strftime("%b %d %Y"), "date_string": time.strftime("%d %b %Y")}
        return self._tokens | {"enable_thinking": prepared.abilities.thinks} | dates | given

    def _configured(self, has_tools: bool, budget: Budget | None) -> _Prepared:
        if has_tools not in self._prepared:
            from tokmap.chat.renderers.jinja import template

            stored = self.model.info.chat_templates
            source = (stored.get("tool_use") if has_tools else None) or stored.get("default")
            if self.options.chat_template is not None:
                source = selection.named_or_given(self.model.info, self.options.chat_template)
            source = families.patched(source or stored.get("tool_use") or _CHATML)
            self._prepared[has_tools] = _prepare(template.configured(source), source, budget)
        return self._prepared[has_tools]

    def _sent(self, given: str) -> _Prepared:
        from tokmap.chat.renderers.jinja import template

        source = families.patched(selection.named_or_given(self.model.info, given))
        return _prepare(template.from_request(source), source, None)


def _prepare(template: "Template", source: str, budget: Budget | None) -> _Prepared:
    return _Prepared(template, abilities.of(template, source, budget), families.Family(source))


def _take_prefill(chat: Chat, messages: list[Message], template: conversation.Abilities) -> str | None:
    """A last message from the assistant is the start of its reply, and follows the prompt."""
    if not messages or messages[-1]["role"] != "assistant":
        return None
    messages.pop()
    if messages and messages[-1]["role"] == "assistant":
        raise InputError(
            "llama.cpp refuses a chat that ends with two messages from the assistant", "messages"
        )
    if not template.continues:
        raise UnsupportedError(
            "a chat that ends with the assistant is not supported for this template, "
            "to which llama.cpp then adds markers of its own"
        )
    return conversation.text_of(chat.messages[-1].get("content"), "")
