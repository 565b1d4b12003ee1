"""Chats and Responses requests for gpt-oss."""

from collections.abc import Mapping
from typing import Any

from tokmap.chat.renderer import Budget, ChatModel, Conversation
from tokmap.chat.renderers.harmony import typescript
from tokmap.chat.renderers.harmony.renderer import HarmonyRenderer
from tokmap.chat.renderers.tool_texts import ToolTexts
from tokmap.engines.engine import Api
from tokmap.engines.options import ChatOptions
from tokmap.engines.requests.chat import Chat
from tokmap.engines.vllm import request
from tokmap.engines.vllm.readers.harmony import chats, responses
from tokmap.engines.vllm.readers.reader import Reader
from tokmap.errors import InputError


class HarmonyReader(Reader):
    format = HarmonyRenderer
    truncates_chats = False
    rewrites_messages = False
    # vLLM tries the template of gpt-oss, though it does not use it.
    keeps_inline_system = None

    def __init__(self, model: ChatModel, options: ChatOptions) -> None:
        super().__init__(model, options)
        self._tools = ToolTexts()

    def read(self, api: Api, chat: Chat, untrusted: bool, budget: Budget | None) -> Conversation:
        # Neither changes the prompt, which always ends by opening the assistant's message.
        if chat.add_generation_prompt and chat.continue_final_message:
            raise InputError(
                "continue_final_message excludes add_generation_prompt", "continue_final_message"
            )
        tools = None
        if chat.tools or chat.tool_choice is not None:
            sent = api, list(chat.tools or ()), chat.tool_choice
            tools = self._tools.get(sent, lambda: self._described(api, chat))
        return Conversation(chats.read(api, chat, tools, request.effort(chat.reasoning_effort, self.options)))

    def read_responses(self, body: Mapping[str, Any]) -> Conversation:
        if kwargs := body.get("chat_template_kwargs"):
            request.template_sent(Chat(messages=[], chat_template_kwargs=kwargs), self.options)
        tools = body["tools"]
        effort = request.effort((body.get("reasoning") or {}).get("effort"), self.options)
        described = self._tools.get(tools, lambda: responses.described(tools))
        return Conversation(responses.read(body, described, effort))

    def _described(self, api: Api, chat: Chat) -> str | None:
        tools = request.tool_definitions(api, chat, self.options)
        return typescript.namespace(tool["function"] for tool in tools) if tools else None
