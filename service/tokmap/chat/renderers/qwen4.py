"""Qwen4's format. It expects each message's content as parts, and tool calls' arguments already parsed."""

from typing import Any

from tokmap.chat.checks import array, optional
from tokmap.chat.renderer import Budget, ChatModel, Conversation, Message, Prompt, Renderer
from tokmap.chat.renderers.segments import apart, control_ids, in_call_order, spaced_json
from tokmap.chat.tracing import marks
from tokmap.errors import InputError, UnsupportedError

_TOKENS = ("<|im_start|>", "<|im_end|>", "<think>", "</think>", "<tool_call>", "</tool_call>")
_EFFORTS = ("off", "low", "high", "xhigh")
_NEWLINE = apart("\n")
_HEADERS = {
    **{role: apart(f"{role}\n") for role in ("system", "user", "assistant", "tool")},
    "developer": apart("system\n"),
}
_BEFORE_TOOLS = apart(
    "\n\n",
    "# Tools\n\nYou may call one or more functions to assist with the user query.\n\n"
    "You are provided with function signatures within <tools></tools> XML tags:\n<tools>\n",
)
_AFTER_TOOLS = apart("</tools>\n\nIf you choose to call a function, use exactly this format:\n")
_EXAMPLE = {"name": "{function-name}", "arguments": {"{parameter-name}": "{parameter-value}"}}


class Qwen4Renderer(Renderer):
    name = "qwen4"

    def __init__(self, model: ChatModel) -> None:
        super().__init__(model)
        ids = control_ids(model, self.name, _TOKENS)
        self._start, self._end, self._think, self._end_think, self._call, self._end_call = ids

    def render(self, conversation: Conversation, budget: Budget | None = None) -> Prompt:
        if conversation.is_open:
            raise InputError("Qwen4's format cannot continue a message", "continue_final_message")
        messages, variables = conversation.messages, conversation.variables
        effort = _effort(variables)
        prompt: Prompt = [self._start, *_HEADERS["system"], *apart(f"Reasoning effort is set to {effort}.")]
        if tools := variables.get("tools"):
            prompt += _BEFORE_TOOLS
            for tool in array(tools, "tools"):
                prompt += apart(spaced_json(tool), "\n")
            prompt += *_AFTER_TOOLS, *self._tool_call(_EXAMPLE)
        prompt += self._end, *_NEWLINE

        is_traced, thinks_from = conversation.report is not None, 0
        if optional(variables, "preserve_thinking", bool) is False:
            thinks_from = max((at for at, each in enumerate(messages) if each["role"] == "user"), default=0)
        for at, _ in in_call_order(messages):
            message = messages[at]
            if (role := message["role"]) not in _HEADERS:
                raise InputError(f"Qwen4's format has no role {role[:100]!r}", "messages")
            turn = [marks.turn(at)] if is_traced else []
            prompt += *turn, self._start, *_HEADERS[role]
            if role == "assistant":
                answer = self._answer(message, at >= thinks_from)
                if is_traced:
                    answer.insert(1 + (effort == "off" and answer[1] == self._end_think), marks.SAMPLED)
                prompt += answer
            else:
                prompt += apart(*_texts(message), "\n" if role == "tool" else "")
            prompt += self._end, *turn, *_NEWLINE

        if variables.get("add_generation_prompt", True):
            prompt += [marks.OUTSIDE] * is_traced
            prompt += self._start, *_HEADERS["assistant"], self._think
            if effort == "off":
                prompt.append(self._end_think)
        return prompt

    def _answer(self, message: Message, keeps_reasoning: bool) -> Prompt:
        reasoning = message.get("reasoning_content", "").strip() if keeps_reasoning else ""
        spans: Prompt = [self._think, *apart(reasoning), self._end_think, *apart(*_trimmed(_texts(message)))]
        for call in message.get("tool_calls", ()):
            spans += self._tool_call(call["function"])
        return spans

    def _tool_call(self, function: dict[str, Any]) -> Prompt:
        parameters = "".join(
            f"<parameter={name}>\n{value if isinstance(value, str) else spaced_json(value)}\n</parameter>\n"
            for name, value in function["arguments"].items()
        )
        text = f"<function={function['name']}>\n{parameters}</function>\n"
        return [self._call, *apart("\n", text), self._end_call]


def _effort(variables: dict[str, Any]) -> str:
    thinks, effort = optional(variables, "enable_thinking", bool), variables.get("reasoning_effort")
    if effort is None:
        return "off" if thinks is False else "high"
    if effort not in _EFFORTS:
        raise InputError("Qwen4's reasoning_effort is none, low, high or xhigh", "reasoning_effort")
    if thinks is not None and thinks == (effort == "off"):
        raise InputError("enable_thinking contradicts reasoning_effort", "reasoning_effort")
    return str(effort)


def _texts(message: Message) -> list[str]:
    if any(part["type"] != "text" for part in message["content"]):
        raise UnsupportedError("in Qwen4's format, only parts of text are supported, and no tool_reference")
    return [part["text"] for part in message["content"]]


def _trimmed(texts: list[str]) -> list[str]:
    """Without the whitespace at either end of the whole."""
    solid = [at for at, text in enumerate(texts) if text.strip()]
    if kept := texts[solid[0] : solid[-1] + 1] if solid else []:
        kept[0] = kept[0].lstrip()
        kept[-1] = kept[-1].rstrip()
    return kept
