"""Chats for Qwen4, whose format vLLM leaves to the tokenizer class in the model's folder."""

from tokmap.chat.renderer import Budget, Conversation
from tokmap.chat.renderers.qwen4 import Qwen4Renderer
from tokmap.engines.engine import Api
from tokmap.engines.requests.chat import Chat
from tokmap.engines.vllm import messages, request
from tokmap.engines.vllm.readers.reader import Reader
from tokmap.errors import InputError, UnsupportedError


class Qwen4Reader(Reader):
    format = Qwen4Renderer
    unchecked = "the qwen4 format was compared with vLLM's Rust renderer, and not with Qwen's own code"
    has_offsets = False
    keeps_inline_system = True
    parses_arguments = True

    def read(self, api: Api, chat: Chat, untrusted: bool, budget: Budget | None) -> Conversation:
        if request.template_sent(chat, self.options) or self.options.chat_template is not None:
            raise InputError(
                "Qwen4's format takes no chat template; one needs --tokenizer-mode hf", "chat_template"
            )
        arguments = request.template_arguments(api, chat, self.options)
        if any("defer_loading" in tool for tool in chat.tools or ()):
            raise UnsupportedError("in Qwen4's format, defer_loading is supported only inside a function")
        if "thinking" in arguments:
            arguments["enable_thinking"] = arguments["thinking"]
        if arguments.get("reasoning_effort") == "none":
            arguments["reasoning_effort"] = "off"
        turns = messages.rewritten(chat.messages, as_parts=True, knows_developer=True, joins_results=False)
        return Conversation(turns, arguments, chat.continue_final_message, untrusted)
