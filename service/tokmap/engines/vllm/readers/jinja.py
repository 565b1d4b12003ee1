"""Chats for a Jinja template. Jinja2 is imported when the first one is read."""

import contextlib
from typing import TYPE_CHECKING, Any, NamedTuple

from tokmap.chat.renderer import Budget, ChatModel, Conversation, Message, OverBudget
from tokmap.chat.renderers.jinja.renderer import JinjaConversation, JinjaRenderer
from tokmap.engines.engine import Api
from tokmap.engines.options import ChatOptions
from tokmap.engines.requests.chat import Chat
from tokmap.engines.vllm import messages, pictures, request
from tokmap.engines.vllm.readers.reader import Reader
from tokmap.engines.vllm.templates import selection
from tokmap.errors import TokmapError

if TYPE_CHECKING:
    from tokmap.chat.renderers.jinja.template import Template


class Chosen(NamedTuple):
    template: "Template"
    # Whether it is given a message's content as a list of parts.
    as_parts: bool
    knows_developer: bool


class JinjaReader(Reader):
    format = JinjaRenderer
    makes_text = True
    keeps_inline_system = None
    parses_arguments = True

    def __init__(self, model: ChatModel, options: ChatOptions) -> None:
        super().__init__(model, options)
        tokens = {f"{role}_token": token for role, token in model.info.roles.items()}
        self._variables = {**tokens, "tools": None, "documents": None}
        usual = self._variables | request.template_arguments("chat", Chat(messages=[]), options)
        del usual["continue_final_message"]
        self._simple_variables = usual if usual["tools"] is None else None
        self._picture = pictures.placeholder(model.info)
        # Moonshot's class is written in Python, and such a class gives no offsets.
        self._is_kimi = ".TikTokenTokenizer" in str(model.info.tokenizer_config.get("auto_map"))
        self.has_offsets = not self._is_kimi
        if self._is_kimi and self._simple_variables and "tools_ts_str" in str(model.info.chat_templates):
            self._simple_variables.setdefault("thinking", True)
        # By whether a chat has tools.
        self._chosen: dict[bool, Chosen] = {}
        try:
            selection.configured(model.info, options, has_tools=False)
        except TokmapError as error:
            self.refusal = str(error)

    def warm_up(self) -> None:
        for has_tools in () if self.refusal else (False, True):
            with contextlib.suppress(TokmapError):
                self.configured(has_tools)

    def read(self, api: Api, chat: Chat, untrusted: bool, budget: Budget | None) -> Conversation:
        options = self.options
        variables = self._variables | request.template_arguments(api, chat, options)
        is_open = bool(variables.pop("continue_final_message"))
        sent = request.template_sent(chat, options)
        # Neither compiling nor following typed text is metered.
        if budget and (sent or untrusted):
            raise OverBudget
        has_tools = variables["tools"] is not None
        template, as_parts, knows_developer = self._sent(sent) if sent else self.configured(has_tools)
        if self._is_kimi:
            self._declare_for_kimi(variables, template.source)
        stand_in = self._picture
        if untrusted and stand_in:
            from tokmap.chat.renderers.jinja.untrusted.inputs import PICTURE as stand_in
        rewritten = messages.rewritten(
            chat.messages,
            as_parts=as_parts,
            knows_developer=knows_developer,
            picture=stand_in,
            sorts_calls=api != "responses",
        )
        conversation = JinjaConversation(rewritten, variables, is_open, untrusted, template=template)
        if untrusted:
            own = (
                self._variables
                | dict(options.default_chat_template_kwargs)
                | {"reasoning_effort": chat.reasoning_effort}
            )
            conversation.sent_variables = [name for name in variables if variables[name] is not own.get(name)]
            conversation.picture_marker = self._picture
        return conversation

    def read_simple(self, messages: list[Message], budget: Budget | None) -> Conversation:
        if self._simple_variables is None:
            return super().read_simple(messages, budget)
        template, as_parts, _ = self._chosen.get(False) or self.configured(False)
        if as_parts:
            messages = [
                {"role": message["role"], "content": [{"type": "text", "text": message["content"]}]}
                for message in messages
            ]
        return JinjaConversation(messages, self._simple_variables, template=template)

    def follows_references(self) -> bool:
        template, as_parts, _ = self.configured(True)
        return as_parts and "tool_reference" in template.source

    def configured(self, has_tools: bool) -> Chosen:
        if has_tools not in self._chosen:
            from tokmap.chat.renderers.jinja import template

            source = selection.configured(self.model.info, self.options, has_tools=has_tools)
            self._chosen[has_tools] = self._with_traits(template.configured(source))
        return self._chosen[has_tools]

    def _sent(self, given: str) -> Chosen:
        from tokmap.chat.renderers.jinja import template

        return self._with_traits(template.from_request(selection.named_or_given(self.model.info, given)))

    def _with_traits(self, template: "Template") -> Chosen:
        from tokmap.engines.vllm.templates.content_format import wants_parts

        given, source = self.options.chat_template_content_format, template.source
        as_parts = wants_parts(template.tree) if given == "auto" else given == "openai"
        return Chosen(template, as_parts, '"developer"' in source or "'developer'" in source)

    def _declare_for_kimi(self, variables: dict[str, Any], source: str) -> None:
        """What Moonshot's class does before it runs the template. K2.5's is known by its template."""
        from tokmap.chat.renderers.kimi import declarations

        is_k25 = "tools_ts_str" in source
        if is_k25:
            variables.setdefault("thinking", True)
        if variables["tools"] and (is_k25 or self.model.info.sorts_tools):
            variables["tools"] = declarations.sorted_keys(variables["tools"])
            if is_k25 and (declared := declarations.typescript(variables["tools"])) is not None:
                variables["tools_ts_str"] = declared
