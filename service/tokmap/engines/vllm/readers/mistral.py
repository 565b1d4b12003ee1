"""Chats in Mistral mode, in which vLLM leaves the prompt to mistral-common."""

import msgspec

from tokmap.chat.pictures.families import IN_MISTRAL_FORMAT
from tokmap.chat.renderer import Budget, Conversation, Message, PictureSource
from tokmap.chat.renderers import turns
from tokmap.chat.renderers.mistral.renderer import MistralRenderer
from tokmap.engines.engine import Api
from tokmap.engines.requests.chat import Chat
from tokmap.engines.vllm import pictures, request, tools
from tokmap.engines.vllm.readers.reader import Reader
from tokmap.engines.vllm.readers.validation import has_iterators
from tokmap.errors import InputError

# For these, vLLM cuts the ids of calls and refuses a template's arguments.
_COMPLETING = ("chat", "messages")
_CALL_ID_LENGTH = 9


class MistralReader(Reader):
    format = MistralRenderer
    has_offsets = False
    rewrites_messages = False
    used_up_parts = "lost"

    def read(self, api: Api, chat: Chat, untrusted: bool, budget: Budget | None) -> Conversation:
        if api in _COMPLETING and (chat.chat_template is not None or chat.chat_template_kwargs is not None):
            raise InputError(
                "Mistral's format takes no chat_template or chat_template_kwargs", "chat_template"
            )
        arguments = self.arguments(api, msgspec.structs.replace(chat, tools=None, tool_choice=None))
        # Tools among the request's kwargs outrank its `tools`, which outrank the server's.
        among_kwargs = arguments.get("tools")
        if among_kwargs is not None and (chat.tools is None or "tools" in (chat.chat_template_kwargs or ())):
            arguments["tools"] = tools.definitions(among_kwargs)
        else:
            arguments["tools"] = request.tool_definitions(api, chat, self.options)
        arguments["response_format"] = chat.response_format
        messages = [_message(api, message) for message in chat.messages]
        return Conversation(messages, arguments, chat.continue_final_message, untrusted)

    def find_pictures(self, chat: Chat) -> list[PictureSource]:
        # With a config.json in place of params.json, vLLM would expand each picture twice.
        info = self.model.info
        has_own_config = info.model_type is None or (info.mistral and info.mistral.weights)
        return pictures.find(chat, IN_MISTRAL_FORMAT if has_own_config else None, self.options)


def _message(api: Api, message: Message) -> Message:
    role, content = message.get("role"), message.get("content")
    if role == "tool" and api in _COMPLETING and isinstance(call_id := message.get("tool_call_id"), str):
        return message | {"tool_call_id": call_id[-_CALL_ID_LENGTH:]}
    if role != "assistant" or (len(message) == 2 and content):
        return message
    if (api == "tokenize" or isinstance(content, list)) and has_iterators(message, api):
        if api == "tokenize" and "tool_calls" in message:
            raise InputError(
                "in Mistral's format, vLLM's /tokenize takes tool_calls only if they are not empty "
                "and content is not null",
                "messages",
            )
        # vLLM has used the iterator up by now.
        message = message | {"content": [] if isinstance(content, list) else content}
    if api in _COMPLETING and turns.calls(message):
        calls = [call | {"id": call["id"][-_CALL_ID_LENGTH:]} for call in message["tool_calls"]]
        return message | {"tool_calls": calls}
    return message
