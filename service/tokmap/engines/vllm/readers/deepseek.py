"""Chats for DeepSeek's formats."""

from tokmap.chat.checks import optional
from tokmap.chat.renderer import Budget, Conversation, Message, PictureSource
from tokmap.chat.renderers.deepseek import v4, v32, v41
from tokmap.engines.engine import Api
from tokmap.engines.requests.chat import Chat
from tokmap.engines.vllm import messages, pictures, tools
from tokmap.engines.vllm.readers.reader import Reader
from tokmap.errors import InputError


class V32Reader(Reader):
    format = v32.V32Renderer
    makes_text = True
    has_offsets = False

    def read(self, api: Api, chat: Chat, untrusted: bool, budget: Budget | None) -> Conversation:
        arguments = self.arguments(api, chat)
        turns = messages.rewritten(chat.messages, as_parts=False, knows_developer=True)
        asks = v32.is_thinking(arguments) and turns[-1]["role"] == "user"
        if asks and any(turn["role"] == "developer" for turn in turns):
            raise InputError(
                "with thinking, vLLM fails on a developer message before the last question", "messages"
            )
        return Conversation(turns, arguments, chat.continue_final_message, untrusted)


class V4Reader(Reader):
    format = v4.V4Renderer
    makes_text = True
    has_offsets = False

    def read(self, api: Api, chat: Chat, untrusted: bool, budget: Budget | None) -> Conversation:
        # vLLM passes neither add_generation_prompt nor continue_final_message on to this format.
        arguments = self.arguments(api, chat) | {"add_generation_prompt": True}
        turns = messages.rewritten(chat.messages, as_parts=True, knows_developer=True)
        return Conversation(turns, arguments, False, untrusted)


class V41Reader(Reader):
    format = v41.V41Renderer
    has_offsets = False
    keeps_inline_system = True
    rewrites_messages = False
    used_up_parts = "lost"

    def read(self, api: Api, chat: Chat, untrusted: bool, budget: Budget | None) -> Conversation:
        arguments = self.arguments(api, chat)
        picture = pictures.placeholder(self.model.info)
        checked = messages.rewritten(chat.messages, as_parts=True, knows_developer=True, picture=picture)
        turns = [_v41_message(api, *both) for both in zip(chat.messages, checked, strict=True)]
        return Conversation(turns, arguments, chat.continue_final_message, untrusted)

    def find_pictures(self, chat: Chat) -> list[PictureSource]:
        found = super().find_pictures(chat)
        return [found[index] for index in v41.picture_order(chat.messages)] if found else found


def _v41_message(api: Api, sent: Message, rewritten: Message) -> Message:
    """The content is as it was sent, and the calls are as vLLM rewrites them."""
    if len(sent) == 2 and "content" in sent:
        return sent
    # /tokenize does not look past a `reasoning` that is null.
    is_hidden = api == "tokenize" and sent.get("reasoning", "") is None
    has_tools = sent.get("tools") and sent["role"] != "tool"
    return rewritten | {
        "content": sent.get("content"),
        "task": optional(sent, "task", str, "messages."),
        "reasoning": None if is_hidden else rewritten.get("reasoning"),
        "tools": tools.developer_definitions(sent["tools"], "messages.tools") if has_tools else None,
        "response_format": sent.get("response_format"),
    }
