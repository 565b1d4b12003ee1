"""What llama-server does for a few families of template, which it knows by their source."""

import re

from tokmap.chat.renderer import Message
from tokmap.errors import UnsupportedError

_HARMONY, _GEMMA4, _GEMMA4_OFFICIAL = "<|channel|>", "'<|tool_call>call:'", "{#- OpenAI Chat Completions:"
# Checks that it takes out of gpt-oss's and Mistral's templates.
_SILENCED = (
    '{%- if "<|channel|>analysis<|message|>" in message.content or '
    '"<|channel|>final<|message|>" in message.content %}',
    "{%- if (message['content'] is none or message['content'] == '' or message['content']|length == 0) and "
    "(message['tool_calls'] is not defined or message['tool_calls'] is none or "
    "message['tool_calls']|length == 0) %}",
)


def patched(source: str) -> str:
    for check in _SILENCED:
        source = source.replace(check, "{%- if false %}")
    # llama.cpp never escapes, where Jinja2 would escape whatever is added to a safe string.
    return re.sub(r"\|\s*safe\b", "", source)


class Family:
    def __init__(self, source: str) -> None:
        self.is_harmony = _HARMONY in source
        self._is_gemma4 = _GEMMA4 in source
        self._is_early_gemma4 = self._is_gemma4 and _GEMMA4_OFFICIAL not in source
        self._is_ministral = "[CALL_ID]" not in source and all(
            mark in source for mark in ("[SYSTEM_PROMPT]", "[TOOL_CALLS]", "[ARGS]")
        )

    def adjust(self, messages: list[Message]) -> None:
        for message in messages:
            if self._is_ministral and message["role"] in ("system", "assistant"):
                content, thought = message["content"], message.pop("reasoning_content", None)
                parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
                message["content"] = [{"type": "thinking", "thinking": thought}, *parts] if thought else parts
            elif self.is_harmony and "reasoning_content" in message:
                message["thinking"] = message["reasoning_content"]
                if "tool_calls" in message:
                    del message["content"]
            elif self._is_early_gemma4 and "tool_calls" in message:
                raise UnsupportedError(
                    "Gemma 4's first template is not supported with tool calls; use --chat-template"
                )

    def ending(self, text: str, opens_turn: bool) -> str:
        """`text` is the last part of the prompt."""
        if self._is_gemma4 and opens_turn and text.endswith("<turn|>\n"):
            return text + "<|turn>model\n"
        if self.is_harmony and not opens_turn:
            return "<|end|>".join(text.rsplit("<|return|>", 1))
        return text
