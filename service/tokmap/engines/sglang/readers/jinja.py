"""Chats for a Jinja template."""

from typing import TYPE_CHECKING

import orjson

from tokmap.chat.renderer import Budget, ChatModel, Conversation, Message, OverBudget
from tokmap.chat.renderers.jinja.renderer import JinjaConversation, JinjaRenderer
from tokmap.engines.options import ChatOptions
from tokmap.engines.sglang.chats import Completion
from tokmap.engines.sglang.readers.reader import Framed, Reader, framed, shaped
from tokmap.errors import InputError, UnsupportedError

if TYPE_CHECKING:
    from tokmap.engines.sglang.traits import Traits

_NO_TEMPLATE = "the model has no chat template; give one with --chat-template"
# transformers takes these for itself, so that they are no variables.
_CONSUMED = (
    *("chat_template", "continue_final_message", "padding", "truncation", "max_length", "return_tensors"),
    *("return_assistant_tokens_mask", "tokenizer_kwargs"),
)
_PASSED_TWICE = frozenset(
    {"add_generation_prompt", "conversation", "messages", "return_dict", "tokenize", "tools"}
)


class JinjaReader(Reader):
    format = JinjaRenderer

    def __init__(self, model: ChatModel, options: ChatOptions) -> None:
        super().__init__(model, options)
        # gpt-oss needs none for the Responses API.
        if self.source is None and model.info.model_type != "gpt_oss":
            raise InputError(_NO_TEMPLATE, "chat_template")
        tokens = {f"{role}_token": token for role, token in model.info.roles.items()}
        self._variables = {**tokens, "tools": None, "documents": None, "add_generation_prompt": True}

    def keeps_inline_system(self, budget: Budget | None) -> bool:
        return self._traits.keeps_inline_system(budget)

    def has_place_for_reasoning(self) -> bool:
        return self.options.reasoning_parser is not None and self._traits.reads_reasoning

    def read(self, completion: Completion, untrusted: bool, budget: Budget | None) -> Framed:
        traits, kwargs = self._traits, completion.kwargs
        if repeated := _PASSED_TWICE.intersection(kwargs):
            raise InputError(f"SGLang sets {min(repeated)} itself", "chat_template_kwargs")
        if kwargs.get("continue_final_message") or kwargs.get("return_assistant_tokens_mask"):
            raise UnsupportedError(
                "chat_template_kwargs that steer transformers are not supported with SGLang"
            )
        messages = [shaped(message, traits.as_parts) for message in completion.messages]
        after = self.take_reply(completion, messages, untrusted)
        sent = {"tools": self._tools(completion), "add_generation_prompt": completion.opens_turn is not False}
        if completion.effort is not None:
            sent["reasoning_effort"] = completion.effort
        if completion.effort == "low" and traits.has_low_effort:
            sent["low_effort"] = True
        sent |= {name: value for name, value in kwargs.items() if name not in _CONSUMED}

        made = JinjaConversation(messages, self._variables | sent, False, untrusted, template=traits.template)
        if untrusted:
            defaults = self.options.default_chat_template_kwargs
            made.sent_variables = [name for name in sent if sent[name] is not defaults.get(name)]
        if (given := kwargs.get("chat_template")) is not None:
            from tokmap.chat.renderers.jinja import template

            # Compiling is not metered.
            if budget:
                raise OverBudget
            made.template = template.from_request(str(given))
        before, ending = self.ends if completion.adds_special_tokens else ([], [])
        return framed(made, before, [*ending, *after])

    def read_simple(self, messages: list[Message]) -> Conversation | None:
        is_usual = messages[-1]["role"] != "assistant" and not (self.is_multimodal and any(self.ends))
        if (
            self.options.default_chat_template_kwargs
            or self.options.reasoning_parser == "hunyuan"
            or not is_usual
        ):
            return None
        return JinjaConversation(messages, self._variables, template=self._traits.template)

    @property
    def _traits(self) -> "Traits":
        if self.traits is None:
            raise InputError(_NO_TEMPLATE, "chat_template")
        return self.traits

    def _tools(self, completion: Completion) -> object:
        if not (tools := completion.shown_tools()):
            return None
        if "tools_ts_str" in self._traits.template.source:
            raise UnsupportedError(
                "with SGLang, tools are not supported for Kimi K2.5, whose code describes them"
            )
        return (
            orjson.loads(orjson.dumps(tools, option=orjson.OPT_SORT_KEYS))
            if self.model.info.sorts_tools
            else tools
        )
