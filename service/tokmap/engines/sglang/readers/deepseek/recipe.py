"""DeepSeek V4 and V4.1 as the deepseek-recipe library writes them.

The words are those of the formats in `chat/`, but the rules are the library's: typed tokens stay text in both
versions, every answer has its own header, and earlier reasoning shows only in a chat with tools.
"""

import json
import math
import re
from decimal import Decimal
from typing import Any

from tokmap.chat.renderer import Budget, Conversation, Message, Prompt, Verbatim
from tokmap.chat.renderers.deepseek.markup import (
    ASSISTANT,
    BEFORE_FORMAT,
    BOS,
    END_THINK,
    EOS,
    THINK,
    USER,
    as_json,
    grounded,
)
from tokmap.chat.renderers.deepseek.turns import Turn
from tokmap.chat.renderers.deepseek.v4 import V4Renderer
from tokmap.chat.renderers.deepseek.v41 import V41Renderer
from tokmap.chat.tracing import marks

_STRING_OR_SMALL_NUMBER = re.compile(r'"(?:[^"\\]++|\\.)*+"|([0-9.]++e-0[0-9])')


class V4Recipe(V4Renderer):
    def render(self, conversation: Conversation, budget: Budget | None = None) -> Prompt:
        messages, variables = conversation.messages, conversation.variables
        thinks, tools, grounds = variables["thinking"], variables["tools"], not conversation.is_untrusted
        appendix = self._appendix(tools, variables["response_format"])
        if added := bool(appendix and (not messages or messages[0]["role"] != "system")):
            messages = [{"role": "system", "content": ""}, *messages]

        prompt: Prompt = [BOS]
        previous, is_traced = None, conversation.report is not None
        for at, message in enumerate(messages):
            role, text = message["role"], Verbatim(message["content"])
            if not at:
                prompt.append(self.preamble(variables["reasoning_effort"], thinks, Turn(role, [])))
            if is_traced:
                prompt.append(marks.turn(at - added))
            if role == "system":
                prompt += (self.system_token, text) if at else (text, *appendix)
            elif role == "latest_reminder":
                prompt += "<｜latest_reminder｜>", text
            elif role == "assistant":
                is_open = conversation.is_open and at == len(messages) - 1
                reasons = thinks and at > 0 and bool(tools or is_open)
                prompt += ASSISTANT, THINK if reasons else END_THINK, *[marks.SAMPLED] * is_traced
                prompt += self._reply(message, reasons, is_open, grounds)
            else:
                prompt.append("\n\n" if previous in ("user", "tool") else USER)
                prompt += ("<tool_result>", text, "</tool_result>") if role == "tool" else (text,)
            previous = role
        if is_traced:
            prompt.append(marks.OUTSIDE)
        task = variables["task"]
        if variables["add_generation_prompt"] and task in (None, "action"):
            prompt.append(ASSISTANT + (THINK if thinks else END_THINK))
        return [*prompt, f"<｜{task}｜>"] if task else prompt

    def respelled(self, text: str) -> str:
        """Where Python's JSON has 1e-05 and 1e-07, V4's has 0.00001 and 1e-7."""
        return _STRING_OR_SMALL_NUMBER.sub(_as_rust_spells, text) if "e-0" in text else text

    def written_calls(self, calls: list[dict[str, Any]]) -> Prompt:
        """V4 has no empty line in a call without arguments."""
        return [span for span in self.dsml.calls(calls, Verbatim, self._json) if span != "\n"]

    def _json(self, value: Any) -> str:
        return self.respelled(as_json(value))

    def _appendix(self, tools: list[dict[str, Any]], response_format: Any) -> Prompt:
        """What follows the text of the first system message."""
        listed = Turn("system", [], tools=[{"function": function} for function in tools])
        spans = (
            self._told(listed, lambda text: Verbatim(self.respelled(text)), is_first=True) if tools else []
        )
        return (
            spans
            if response_format is None
            else [*spans, BEFORE_FORMAT, Verbatim(self._json(response_format))]
        )

    def _reply(self, message: Message, reasons: bool, is_open: bool, grounds: bool) -> Prompt:
        spans = grounded(message.get("reasoning_content"), grounds) if reasons else []
        if reasons and (message["content"] or not is_open):
            spans.append(END_THINK)
        spans += grounded(message["content"], grounds)
        if calls := message.get("tool_calls"):
            spans += self.written_calls([{"function": _parsed(call["function"])} for call in calls])
        return spans if is_open else [*spans, EOS]


class V41Recipe(V4Recipe, V41Renderer):
    def respelled(self, text: str) -> str:
        return text

    def written_calls(self, calls: list[dict[str, Any]]) -> Prompt:
        return self.dsml.calls(calls, Verbatim)


def _parsed(function: dict[str, Any]) -> dict[str, Any]:
    """Arguments that are not a JSON object become one argument."""
    if isinstance(given := function["arguments"], dict):
        return function
    text = "null" if given is None else given
    try:
        arguments = json.loads(text, parse_int=_integer, parse_float=_finite, parse_constant=_finite)
        as_json(arguments).encode()  # Fails on half of a surrogate pair.
    except (ValueError, RecursionError):
        arguments = None
    return function | {"arguments": arguments if isinstance(arguments, dict) else {"arguments": text}}


def _integer(digits: str) -> float:
    fits = len(digits) <= 20 and digits != "-0" and -(2**63) <= int(digits) < 2**64
    return int(digits) if fits else _finite(digits)


def _finite(digits: str) -> float:
    if not math.isfinite(number := float(digits)):
        raise ValueError
    return number


def _as_rust_spells(found: re.Match[str]) -> str:
    if not (number := found[1]):
        return found[0]
    return f"{Decimal(number):f}" if number.endswith("5") else number.replace("e-0", "e-")
