"""DeepSeek V3.2's format."""

from typing import Any

from tokmap.chat.renderer import Budget, Conversation, Message, Prompt, Renderer, Verbatim
from tokmap.chat.renderers.deepseek.markup import (
    ASSISTANT,
    BOS,
    END_THINK,
    EOS,
    THINK,
    USER,
    Dsml,
    Quote,
    schemas,
)
from tokmap.chat.tracing import marks
from tokmap.errors import InputError

_DSML = Dsml("function_calls")
# The words that the model was trained on.
_BEFORE_TOOLS = f"""

## Tools
You have access to a set of tools you can use to answer the user's question.
You can invoke functions by writing a "<｜DSML｜function_calls>" block like the following as part of your \
reply to the user:
{_DSML.example("$FUNCTION_NAME")}
String and scalar parameters should be specified as is without any escaping or quotes, while lists and \
objects should use JSON format. The "string" attribute should be set to "true" for string type parameters \
and "false" for other types (numbers, booleans, arrays, objects).
If the thinking_mode is enabled, then after function results you should strongly consider outputting a \
thinking block. Here is an example:
<｜DSML｜function_calls>
...
</｜DSML｜function_calls>
<function_results>
...
</function_results>
{THINK}...thinking about results{END_THINK}
Here are the functions available in JSONSchema format:
<functions>
"""


class V32Renderer(Renderer):
    name = "deepseek_v32"

    def render(self, conversation: Conversation, budget: Budget | None = None) -> Prompt:
        turns, arguments = conversation.messages, conversation.variables
        if conversation.is_open and turns[-1]["role"] != "assistant":
            raise InputError("only an assistant's message can be continued", "continue_final_message")
        thinks = is_thinking(arguments)
        quote: Quote = Verbatim if conversation.is_untrusted else str
        asked = max(
            (at for at, turn in enumerate(turns) if turn["role"] in ("user", "developer")), default=-1
        )

        prompt: Prompt = [BOS, *_tools(arguments.get("tools"), quote)]
        is_traced = conversation.report is not None
        calls = results = 0
        for at, turn in enumerate(turns):
            role, is_last = turn["role"], at == len(turns) - 1
            # The model reasons only since the last question.
            reasons = thinks and at >= asked
            results += 1
            if is_traced:
                prompt += (marks.turn(at), marks.SAMPLED) if role == "assistant" else (marks.turn(at),)
            if role == "system":
                prompt += quote(turn["content"]), *_tools(turn.get("tools"), quote)
            elif role == "tool":
                prompt += _result(quote(turn["content"]), results, calls)
            elif role == "assistant":
                calls, results = len(turn.get("tool_calls", ())), 0
                prompt += _answer(turn, quote, reasons, is_open=is_last and conversation.is_open)
            else:
                prompt += _question(turn, quote)
            if is_last:
                opens_answer = arguments["add_generation_prompt"] and role not in ("system", "tool")
            else:
                opens_answer = role in ("user", "developer")
            if opens_answer or (role == "tool" and results == calls):
                if is_traced and (is_last or turns[at + 1]["role"] == "assistant"):
                    prompt.append(marks.OUTSIDE if is_last else marks.turn(at + 1))
                prompt.append((ASSISTANT if opens_answer else "") + (THINK if reasons else END_THINK))
        return prompt


def is_thinking(arguments: dict[str, Any]) -> bool:
    return bool(arguments.get("thinking") or arguments.get("enable_thinking"))


def _tools(tools: list[dict[str, Any]] | None, quote: Quote) -> Prompt:
    return [_BEFORE_TOOLS, quote(schemas(tools)), "\n</functions>\n"] if tools else []


def _question(turn: Message, quote: Quote) -> Prompt:
    role, content = turn["role"], turn["content"]
    if role == "user":
        return [USER, quote(content)]
    if role != "developer":
        raise InputError(f"DeepSeek V3.2 has no role {role[:100]!r}", "messages")
    if not content:
        raise InputError("a developer message must not be empty", "messages")
    return [USER, *_tools(turn.get("tools"), quote), "\n\n# The user's message is: ", quote(content)]


def _answer(turn: Message, quote: Quote, reasons: bool, is_open: bool) -> Prompt:
    content, calls, reasoning = turn["content"], turn.get("tool_calls"), turn.get("reasoning")
    spans: Prompt = []
    if reasons:
        if not reasoning and not calls:
            raise InputError(
                "with thinking, an answer to the last question needs reasoning or calls", "messages"
            )
        spans.append(quote(reasoning or ""))
        if content or calls or not is_open:
            spans.append(END_THINK)
    spans.append(quote(content))
    if calls:
        spans += _DSML.calls(calls, quote)
    return spans if is_open else [*spans, EOS]


def _result(content: Any, number: int, calls: int) -> Prompt:
    """`number` counts the messages since the assistant's, which made `calls`."""
    if number > calls:
        raise InputError("a tool message has no call to answer", "messages")
    spans: Prompt = [
        "\n\n<function_results>\n<result>" if number == 1 else "\n<result>",
        content,
        "</result>",
    ]
    if number == calls:
        spans.append("\n</function_results>\n\n")
    return spans
