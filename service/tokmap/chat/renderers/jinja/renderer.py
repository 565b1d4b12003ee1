"""Chats through a Jinja template. Jinja2 is imported when the first one is rendered."""

import contextlib
from typing import TYPE_CHECKING, Any

from tokmap.chat import messages, pictures, request
from tokmap.chat.options import ChatOptions
from tokmap.chat.renderer import Budget, Chat, ChatModel, OverBudget, Prompt, Renderer
from tokmap.chat.renderers.jinja import selection
from tokmap.errors import TokmapError, UnsupportedError

if TYPE_CHECKING:
    from tokmap.chat.renderers.jinja.template import Template


class JinjaRenderer(Renderer):
    name = "jinja"
    makes_text = True

    def __init__(self, model: ChatModel, options: ChatOptions) -> None:
        super().__init__(model, options)
        tokens = {f"{role}_token": token for role, token in model.info.roles.items()}
        self._variables = {**tokens, "tools": None, "documents": None}
        plain = self._variables | request.template_arguments(Chat(messages=[]), options)
        del plain["continue_final_message"]
        self._simple_variables = plain if plain["tools"] is None else None
        self._picture = pictures.placeholder(model.info)
        # Moonshot's class is written in Python, and such a class gives no offsets.
        self._is_kimi = ".TikTokenTokenizer" in str(model.info.tokenizer_config.get("auto_map"))
        self.has_offsets = not self._is_kimi
        # By whether a chat has tools.
        self._templates: dict[bool, Template] = {}
        try:
            selection.configured(model.info, options, has_tools=False)
        except TokmapError as error:
            self.refusal = str(error)

    def warm_up(self) -> None:
        for has_tools in () if self.refusal else (False, True):
            with contextlib.suppress(TokmapError):
                self._configured(has_tools)

    def render(self, chat: Chat, untrusted: bool = False, budget: Budget | None = None) -> Prompt:
        options = self.options
        variables = self._variables | request.template_arguments(chat, options)
        open_ended = variables.pop("continue_final_message")
        sent = request.template_sent(chat, options)
        # Neither compiling nor following typed text is metered.
        if budget and (sent or untrusted):
            raise OverBudget
        has_tools = variables["tools"] is not None
        compiled = self._sent(sent) if sent else self._templates.get(has_tools) or self._configured(has_tools)
        if has_tools and self._is_kimi:
            variables["tools"] = self._kimi_tools(variables["tools"], sent)
        detect = options.content_format == "auto"
        picture = stand_in = self._picture
        if untrusted and picture:
            from tokmap.chat.renderers.jinja.untrusted.inputs import PICTURE as stand_in
        conversation = messages.conversation(
            chat.messages,
            as_parts=compiled.wants_parts if detect else options.content_format == "openai",
            knows_developer=compiled.knows_developer,
            picture=stand_in,
            sorts_calls=chat.route != "responses",
        )
        if untrusted:
            own = self._variables | dict(options.default_kwargs) | {"reasoning_effort": chat.reasoning_effort}
            sent_names = [name for name, value in variables.items() if value is not own.get(name)]
            return compiled.render_untrusted(conversation, variables, sent_names, bool(open_ended), picture)
        render = compiled.render_open_ended if open_ended else compiled.render
        return render(conversation, variables, budget)  # type: ignore[return-value]

    def render_simple(self, messages: list[dict[str, Any]], budget: Budget | None) -> Prompt:
        if self._simple_variables is None:
            return super().render_simple(messages, budget)
        compiled, content_format = (
            self._templates.get(False) or self._configured(False),
            self.options.content_format,
        )
        if compiled.wants_parts if content_format == "auto" else content_format == "openai":
            messages = [
                {"role": message["role"], "content": [{"type": "text", "text": message["content"]}]}
                for message in messages
            ]
        return compiled.render(messages, self._simple_variables, budget)  # type: ignore[return-value]

    def _kimi_tools(self, tools: Any, sent: str | None) -> Any:
        if "tools_ts_str" in (sent or selection.configured(self.model.info, self.options, has_tools=True)):
            raise UnsupportedError("tools are not supported for Kimi K2.5, whose own code describes them")
        return _sorted_keys(tools) if self.model.info.sorts_tools else tools

    def _configured(self, has_tools: bool) -> "Template":
        from tokmap.chat.renderers.jinja import template

        source = selection.configured(self.model.info, self.options, has_tools=has_tools)
        self._templates[has_tools] = template.configured(source)
        return self._templates[has_tools]

    def _sent(self, given: str) -> "Template":
        from tokmap.chat.renderers.jinja import template

        return template.from_request(selection.named_or_given(self.model.info, given))


def _sorted_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _sorted_keys(value[key]) for key in sorted(value, key=str)}
    return [*map(_sorted_keys, value)] if isinstance(value, list) else value
