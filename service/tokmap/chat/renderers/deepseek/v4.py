"""DeepSeek V4's format."""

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
from tokmap.chat.renderers.deepseek.turns import Turn, merged, numbered
from tokmap.chat.tracing import marks
from tokmap.errors import InputError
from tokmap.lazy import cached_property

_TASKS = ("action", "query", "authority", "domain", "title", "read_url")
# These and the instructions for tools are the words that the model was trained on.
_HIGH_EFFORT = """Reasoning Effort: Absolute maximum with no shortcuts permitted.
You MUST be very thorough in your thinking and comprehensively decompose the problem to resolve the root \
cause, rigorously stress-testing your logic against all potential paths, edge cases, and adversarial \
scenarios.
Explicitly write out your entire deliberation process, documenting every intermediate step, considered \
alternative, and rejected hypothesis to ensure absolutely no assumption is left unchecked.

"""
_MOST_EFFORT = """Reasoning Effort: Beyond maximum — exhaustive, relentless, and uncompromising.
You MUST reason with the utmost depth and rigor, leaving absolutely nothing to chance: exhaustively \
decompose the problem into its most fundamental components, trace every causal chain to its root, and \
resolve the underlying cause rather than any surface symptom.
Do not stop reasoning until you have independently verified the solution from multiple angles and are \
certain that no assumption remains unchecked and no error remains undiscovered.

"""
_AFTER_TOOLS = (
    "\n\nYou MUST strictly follow the above defined tool name and parameter schemas to invoke tool calls.\n"
)


class V4Renderer(Renderer):
    """V4.1 overrides the public methods."""

    name = "deepseek_v4"
    dsml = Dsml("tool_calls")
    system_token = ""

    def render(self, conversation: Conversation, budget: Budget | None = None) -> Prompt:
        arguments = conversation.variables
        quote = self.quote(conversation.is_untrusted)
        turns = merged(self.read(conversation, arguments.get("tools")))
        switches = [arguments[name] for name in ("thinking", "enable_thinking") if name in arguments]
        effort = arguments.get("reasoning_effort")
        thinks = (any(switches) or not switches) and effort != "none"

        # The turn from which on reasoning is shown.
        reasons_from = 0 if thinks else len(turns)
        if thinks and arguments.get("drop_thinking", True) and not any(turn.tools for turn in turns):
            asked = self._last_question(turns)
            turns = [turn for at, turn in enumerate(turns) if at >= asked or turn.role != "developer"]
            reasons_from = self._last_question(turns)

        prompt: Prompt = [BOS, self.preamble(effort, thinks, turns[0])]
        is_traced = conversation.report is not None
        for at, turn in enumerate(turns):
            if is_traced:
                prompt.append(marks.turn(turn.index))
                if turn.role == "assistant":
                    prompt.append(marks.SAMPLED)
            following = turns[at + 1].role if at + 1 < len(turns) else None
            if turn.role == "assistant":
                reasons = at >= reasons_from and not (at and turns[at - 1].task is not None)
                prompt += self._answer(turn, quote, reasons, is_open=not following and conversation.is_open)
            else:
                prompt += self._told(turn, quote, is_first=not at)
            if following in ("assistant", "latest_reminder") or (
                not following and arguments["add_generation_prompt"]
            ):
                if is_traced:
                    prompt.append(marks.turn(turns[at + 1].index) if following else marks.OUTSIDE)
                if turn.task is not None:
                    prompt.append(_task_cue(turn.task, thinks))
                elif self.awaits_answer(turn, at, following):
                    prompt.append(ASSISTANT + (THINK if at >= reasons_from else END_THINK))
        return prompt

    def fill_in_the_middle(self, prompt: str, suffix: str) -> Prompt:
        return ["<｜fim▁begin｜>", prompt, "<｜fim▁hole｜>", suffix, "<｜fim▁end｜>"]

    def quote(self, untrusted: bool) -> Quote:
        return Verbatim if untrusted else str

    def read(self, conversation: Conversation, tools: list[dict[str, Any]] | None) -> list[Turn]:
        quote = self.quote(conversation.is_untrusted)
        turns = [_turn(message, quote) for message in conversation.messages]
        return with_tools(numbered(turns, conversation), tools)

    def preamble(self, effort: Any, thinks: bool, first: Turn) -> str:
        if not thinks or effort in ("minimal", "low", "medium"):
            return ""
        return _MOST_EFFORT if effort == "max" else _HIGH_EFFORT

    def is_question(self, turn: Turn, at: int) -> bool:
        return turn.role in ("user", "developer")

    def awaits_answer(self, turn: Turn, at: int, following: str | None) -> bool:
        return turn.role in ("user", "developer") or (
            turn.role == "system" and following != "latest_reminder"
        )

    def _last_question(self, turns: list[Turn]) -> int:
        return next((at for at in reversed(range(len(turns))) if self.is_question(turns[at], at)), -1)

    def _told(self, turn: Turn, quote: Quote, is_first: bool) -> Prompt:
        """A turn that is not the assistant's."""
        if turn.role == "user":
            return [USER, *turn.content]
        if turn.role == "latest_reminder":
            return ["<｜latest_reminder｜>", *turn.content]
        if turn.role not in ("system", "developer"):
            raise InputError(f"DeepSeek V4 has no role {turn.role[:100]!r}", "messages")
        if turn.role == "developer" and not turn.content:
            raise InputError("a developer message must not be empty", "messages")
        opening = USER if turn.role == "developer" else "" if is_first else self.system_token
        tools = [self._before_tools, quote(schemas(turn.tools)), _AFTER_TOOLS] if turn.tools else []
        return [opening, *turn.content, *tools, *turn.appendix]

    def _answer(self, turn: Turn, quote: Quote, reasons: bool, is_open: bool) -> Prompt:
        said = [*turn.content, *self.dsml.calls(turn.calls, quote)] if turn.calls else turn.content
        if reasons:
            still_reasons = is_open and turn.reasoning and not said
            said = turn.reasoning if still_reasons else [*turn.reasoning, END_THINK, *said]
        return said if is_open else [*said, EOS]

    @cached_property
    def _before_tools(self) -> str:
        return f"""

## Tools

You have access to a set of tools to help answer the user's question. You can invoke tools by writing a \
"<｜DSML｜{self.dsml.block}>" block like the following:

{self.dsml.example("$TOOL_NAME")}

String parameters should be specified as is and set `string="true"`. For all other types (numbers, booleans, \
arrays, objects), pass the value in JSON format and set `string="false"`.

If thinking_mode is enabled (triggered by {THINK}), you MUST output your complete reasoning inside \
{THINK}...{END_THINK} BEFORE any tool calls or final response.

Otherwise, output directly after {END_THINK} with tool calls or final response.

### Available Tool Schemas

"""


def with_tools(turns: list[Turn], tools: list[dict[str, Any]] | None) -> list[Turn]:
    """The request's tools belong to the first system message, or to a new one."""
    if not tools:
        return turns
    for turn in turns:
        if turn.role == "system":
            turn.tools = tools
            return turns
    return [Turn("system", [], tools=tools), *turns]


def _turn(message: Message, quote: Quote) -> Turn:
    role, content = message["role"], message["content"]
    if not isinstance(content, str):
        if role != "tool" and any(part["type"] != "text" for part in content):
            raise InputError("DeepSeek V4 takes only text parts", "messages")
        content = "\n\n".join([part.get("text", f"[Unsupported {part['type']}]") for part in content])
    turn = Turn(role, [quote(content)] if content else [])
    if len(message) > 2:
        turn.task, turn.calls, turn.tools = (
            message.get("task"),
            message.get("tool_calls"),
            message.get("tools"),
        )
        turn.reasoning, turn.call_id = [quote(message.get("reasoning", ""))], message.get("tool_call_id")
    return turn


def _task_cue(task: str, thinks: bool) -> str:
    if task not in _TASKS:
        raise InputError(f"a message's task must be one of {', '.join(_TASKS)}", "messages")
    opening = ASSISTANT + (THINK if thinks else END_THINK) if task == "action" else ""
    return f"{opening}<｜{task}｜>"
