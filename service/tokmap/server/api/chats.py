"""A request's chat as a prompt or as ids, under the operator's settings."""

from tokmap.chat.renderer import Chat, Prompt
from tokmap.chat.renderers.jinja.limits import memory_cap, memory_for
from tokmap.runtime import prompts
from tokmap.server.api.bodies import limit_depth
from tokmap.server.api.call import Call
from tokmap.server.catalog import Model
from tokmap.spec import Ids


def chat_ids(call: Call, model: Model, chat: Chat, untrusted: bool = False) -> Ids:
    return prompts.ids(model.for_engine, chat_prompt(call, model, chat, untrusted))


def chat_prompt(call: Call, model: Model, chat: Chat, untrusted: bool = False) -> Prompt:
    """With `untrusted`, no special token comes from the chat's own strings."""
    call.require_worker()
    nested = [
        message for message in chat.messages if len(message) > 2 or type(message.get("content")) is not str
    ]
    limit_depth(nested, "messages")
    limit_depth(chat.tools, "tools")
    limit_depth(chat.chat_template_kwargs, "chat_template_kwargs")
    with memory_cap(memory_for(len(call.body))):
        return model.renderer.render(chat, untrusted)
