"""Chats through a Jinja template. Jinja2 is imported when the first one is rendered."""

from tokmap.chat import messages, pictures, request
from tokmap.chat.options import ChatOptions
from tokmap.chat.renderer import Budget, Chat, OverBudget, Prompt, Renderer, Vocabulary
from tokmap.chat.renderers.jinja import selection


class JinjaRenderer(Renderer):
    name = "jinja"
    makes_text = True

    def __init__(self, model: Vocabulary, options: ChatOptions) -> None:
        super().__init__(model, options)
        selection.check_renderable(model.info, template_given=options.template is not None)
        tokens = {f"{role}_token": token for role, token in model.info.roles.items()}
        self._variables = {**tokens, "tools": None, "documents": None}

    def render(self, chat: Chat, untrusted: bool = False, budget: Budget | None = None) -> Prompt:
        from tokmap.chat.renderers.jinja import template

        options = self.options
        variables = self._variables | request.template_arguments(chat, options)
        open_ended = variables.pop("continue_final_message")
        sent = request.template_sent(chat, options)
        # Neither compiling nor following typed text is metered.
        if budget and (sent or untrusted):
            raise OverBudget
        source = selection.template_source(
            self.model.info, sent or options.template, has_tools=variables["tools"] is not None
        )
        compiled = template.from_request(source) if sent else template.configured(source)
        detect = options.content_format == "auto"
        picture = stand_in = pictures.placeholder(self.model.info)
        if untrusted and picture:
            from tokmap.chat.renderers.jinja.untrusted.inputs import PICTURE as stand_in
        conversation = messages.conversation(
            chat.messages,
            as_parts=compiled.wants_parts if detect else options.content_format == "openai",
            knows_developer=compiled.knows_developer,
            picture=stand_in,
        )
        if untrusted:
            own = self._variables | dict(options.default_kwargs) | {"reasoning_effort": chat.reasoning_effort}
            sent_names = [name for name, value in variables.items() if value is not own.get(name)]
            return compiled.render_untrusted(conversation, variables, sent_names, bool(open_ended), picture)
        render = compiled.render_open_ended if open_ended else compiled.render
        return [*render(conversation, variables, budget)]
