"""Chats and Responses requests for gpt-oss."""

from collections.abc import Mapping
from typing import Any

from tokmap.chat import request
from tokmap.chat.options import ChatOptions
from tokmap.chat.renderer import Budget, Chat, ChatModel, Prompt, Renderer
from tokmap.chat.renderers.harmony import chats, responses, typescript
from tokmap.chat.renderers.harmony.writer import CONTROL_IDS, WORD_IDS
from tokmap.chat.renderers.tool_texts import ToolTexts
from tokmap.errors import InputError, UnsupportedError


class HarmonyRenderer(Renderer):
    name = "harmony"
    truncates_chats = False

    def __init__(self, model: ChatModel, options: ChatOptions) -> None:
        super().__init__(model, options)
        for token, token_id in (CONTROL_IDS | WORD_IDS).items():
            if model.token_to_id(token) != token_id:
                raise UnsupportedError(
                    "vLLM renders a gpt-oss model's chats in the o200k_harmony vocabulary, "
                    f"and this tokenizer is another: {token} is not {token_id}"
                )
        self._tools = ToolTexts()

    def render(self, chat: Chat, untrusted: bool = False, budget: Budget | None = None) -> Prompt:
        # Neither changes the prompt, which always ends by opening the assistant's message.
        if chat.add_generation_prompt and chat.continue_final_message:
            raise InputError(
                "continue_final_message excludes add_generation_prompt", "continue_final_message"
            )
        if not chat.tools and chat.tool_choice is None:
            return chats.prompt(chat, None)
        sent = chat.route, chat.tools, chat.tool_choice
        return chats.prompt(chat, self._tools.get(sent, lambda: self._described(chat)))

    def render_responses(self, body: Mapping[str, Any]) -> Prompt:
        if kwargs := body.get("chat_template_kwargs"):
            request.template_sent(Chat(messages=[], chat_template_kwargs=kwargs), self.options)
        tools = body["tools"]
        return responses.prompt(body, self._tools.get(tools, lambda: responses.described(tools)))

    def _described(self, chat: Chat) -> str | None:
        tools = request.tool_definitions(chat, self.options)
        return typescript.namespace(tool["function"] for tool in tools) if tools else None
