"""Kimi K3's format, which has XML-like tags whose brackets are control tokens.

It expects each message's content as a list of parts, and tool calls' arguments already parsed.
"""

from typing import Any

from tokmap.chat.renderer import Budget, ChatModel, Conversation, Message, Prompt, Renderer
from tokmap.chat.renderers.kimi.declarations import sorted_keys
from tokmap.chat.renderers.segments import apart, compact_json, control_ids, in_call_order, spaced_json
from tokmap.chat.tracing import marks
from tokmap.errors import InputError

_EFFORTS = ("low", "high", "max")
_TYPES = {bool: "boolean", type(None): "null", int: "number", float: "number", str: "string", dict: "object"}
_TOOLS = "# Tools\nHere are the available tools, described in JSONSchema.\n\n```json\n{}\n```"
_EFFORT = (
    "`thinking_effort` guides on how much to think in your thinking channel (not including the response "
    "channel), supported values include `low`, `medium`, `high`, and `max`.\n"
    "Now the system is invoked with `thinking_effort={}`."
)
_CHOICES = {"required": "MUST call tools", "none": "MUST NOT call any tools"}
_CHOICE = "The system is invoked with `tool_choice={}`.\nYou {} in the next message."
_REPLY = (
    "The system is invoked with `response_format={}`.\nYour response must be raw JSON data without "
    "markdown code blocks (```json) or any additional formatting."
)
_SCHEMA = "\nThe JSON data must match the following schema:\n```json\n{}\n```"


class K3Renderer(Renderer):
    name = "kimi_k3"

    def __init__(self, model: ChatModel) -> None:
        super().__init__(model)
        tokens = ("<|open|>", "<|close|>", "<|sep|>", "<|end_of_msg|>")
        self._open, self._close, self._separator, self._end = control_ids(model, self.name, tokens)

    def render(self, conversation: Conversation, budget: Budget | None = None) -> Prompt:
        messages, variables = conversation.messages, conversation.variables
        thinks, effort = variables.get("thinking", True), variables.get("thinking_effort", "max")
        if effort not in _EFFORTS:
            raise InputError("Kimi K3's reasoning_effort is none, low, high or max", "reasoning_effort")
        prompt: Prompt = []
        if tools := variables.get("tools"):
            prompt += self._notice("tool-declare", _TOOLS.format(compact_json(sorted_keys(tools))))
        if thinks:
            prompt += self._notice("thinking-effort", _EFFORT.format(effort))

        called: list[str] = []
        is_traced, results = conversation.report is not None, 0
        for at, place in in_call_order(messages):
            message = messages[at]
            prompt += [marks.turn(at)] * is_traced
            named = {"name": message["name"]} if message.get("name") else {}
            if (role := message["role"]) == "assistant":
                called, results = [call["function"]["name"] for call in message.get("tool_calls", ())], 0
                answer = self._answer(message, thinks)
                if is_traced:
                    answer.insert(answer.index(self._separator) + 1, marks.SAMPLED)
                prompt += self._message(answer, role=role, **named)
            elif role == "tool":
                name = message.get("name") if place is None else called[place]
                if name is None and results >= len(called):
                    raise InputError(
                        "in Kimi K3's format, a tool's result needs a call or a name", "messages"
                    )
                name, results = called[results] if name is None else name, results + 1
                prompt += self._message(_content(message), role=role, tool=name, index=str(results))
            elif role in ("system", "user"):
                prompt += self._message(_content(message), role=role, **named)

        prompt += [marks.OUTSIDE] * is_traced
        if isinstance(choice := variables.get("tool_choice"), str) and choice in _CHOICES:
            prompt += self._notice("tool-choice", _CHOICE.format(choice, _CHOICES[choice]))
        if text := _reply_format(variables):
            prompt += self._notice("response-format", text)
        if variables.get("add_generation_prompt", True):
            prompt += *self._tag("message", role="assistant"), *self._tag("think" if thinks else "response")
        return prompt

    def _answer(self, message: Message, thinks: bool) -> Prompt:
        spans: Prompt = []
        if thinks:
            reasoning = message.get("reasoning_content", "")
            spans += self._element("think", apart(reasoning) if reasoning.strip() else [])
        spans += self._element("response", _content(message))
        calls: Prompt = []
        for number, call in enumerate(message.get("tool_calls", ()), 1):
            arguments: Prompt = []
            for key, value in call["function"]["arguments"].items():
                text = apart(value if isinstance(value, str) else spaced_json(value))
                arguments += self._element("argument", text, key=key, type=_TYPES.get(type(value), "array"))
            calls += self._element("call", arguments, tool=call["function"]["name"], index=str(number))
        return spans + self._element("tools", calls) if calls else spans

    def _notice(self, kind: str, text: str) -> Prompt:
        return self._message(apart(text), role="system", type=kind)

    def _message(self, inside: Prompt, /, **attributes: str) -> Prompt:
        return [*self._element("message", inside, **attributes), self._end]

    def _element(self, tag: str, inside: Prompt, /, **attributes: str) -> Prompt:
        return [*self._tag(tag, **attributes), *inside, self._close, *apart(tag), self._separator]

    def _tag(self, tag: str, /, **attributes: str) -> Prompt:
        texts = [tag]
        for key, value in attributes.items():
            texts += f" {key}", '="', value.replace("&", "&amp;").replace('"', "&quot;"), '"'
        return [self._open, *apart(*texts), self._separator]


def _content(message: Message) -> Prompt:
    return apart(*(part.get("text", part.get("name")) for part in message["content"]))


def _reply_format(variables: dict[str, Any]) -> str | None:
    asked = variables.get("response_format")
    kind, named = (asked.get("type"), asked.get("json_schema")) if isinstance(asked, dict) else (asked, None)
    if kind != "json_schema":
        return _REPLY.format(kind) if kind == "json_object" else None
    schema = named.get("schema", named.get("json_schema", named)) if isinstance(named, dict) else named
    written = compact_json(sorted_keys(variables.get("response_schema", schema)))
    return _REPLY.format(kind) + _SCHEMA.format(written)
