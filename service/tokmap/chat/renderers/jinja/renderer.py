"""Renders a conversation with the Jinja template that the engine chose for it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tokmap.chat.renderer import Budget, Conversation, OverBudget, Prompt, Renderer

if TYPE_CHECKING:
    from tokmap.chat.renderers.jinja.template import Template


class JinjaConversation(Conversation, kw_only=True):
    template: "Template"
    # In an untrusted conversation: the variables that the request set, and what stands for a picture.
    sent_variables: Sequence[str] = ()
    picture_marker: str | None = None


class JinjaRenderer(Renderer):
    name = "jinja"
    runs_templates = True

    def render(self, conversation: Conversation, budget: Budget | None = None) -> Prompt:
        assert isinstance(conversation, JinjaConversation)
        template, messages, variables = conversation.template, conversation.messages, conversation.variables
        if conversation.is_untrusted:
            # Following typed text through a template is not metered.
            if budget:
                raise OverBudget
            sent, marker = conversation.sent_variables, conversation.picture_marker
            return template.render_untrusted(messages, variables, sent, conversation.is_open, marker)
        if conversation.report:
            return template.render_traced(messages, variables, conversation.is_open, conversation.report)  # type: ignore[return-value]
        render = template.render_open_ended if conversation.is_open else template.render
        return render(messages, variables, budget)  # type: ignore[return-value]
