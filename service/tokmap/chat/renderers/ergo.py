"""The format of Amazon's Ergo. It expects content as a string, and tool calls' arguments already parsed."""

from typing import Any

from tokmap.chat.checks import array, optional, required
from tokmap.chat.renderer import Budget, ChatModel, Conversation, Message, Prompt, Renderer, Text
from tokmap.chat.renderers.segments import compact_json, control_ids
from tokmap.chat.tracing import marks
from tokmap.errors import InputError

_TOKENS = [f"<ctrl{number}>" for number in (0, 100, 1, 2, 3, 4)]
_LABELS = {
    **dict.fromkeys(("system", "developer"), Text("System")),
    **dict.fromkeys(("tool", "function"), Text("CodeExecutor")),
    "user": Text("User"),
    "assistant": Text("Assistant"),
}
_NEWLINE = Text("\n")
_DEFAULT_SYSTEM = (
    "You are Ergo, a model built by Amazon. You are a helpful agent that is good at everything. "
    "Do not present yourself as a real human being; act as a helpful assistant."
)


class ErgoRenderer(Renderer):
    name = "ergo"

    def __init__(self, model: ChatModel) -> None:
        super().__init__(model)
        ids = control_ids(model, self.name, _TOKENS)
        self._start, self._end, self._think, self._end_think, self._call, self._end_call = ids

    def render(self, conversation: Conversation, budget: Budget | None = None) -> Prompt:
        messages, variables = conversation.messages, conversation.variables
        tools = _described(variables["tools"]) if variables.get("tools") else ""
        switches = (variables.get("thinking"), variables.get("enable_thinking"), True)
        thinks = next(switch for switch in switches if switch is not None)
        is_traced = conversation.report is not None
        prompt: Prompt = []
        if all(message["role"] not in ("system", "developer") for message in messages):
            prompt += _LABELS["system"], self._start, Text(_DEFAULT_SYSTEM + tools), self._end
        for at in _order(messages):
            message = messages[at]
            if (role := message["role"]) not in _LABELS:
                raise InputError(f"Ergo's format has no role {role[:100]!r}", "messages")
            prompt += [marks.turn(at)] * is_traced + [_NEWLINE] * bool(prompt)
            prompt += _LABELS[role], self._start
            if role == "assistant":
                answer = self._answer(message)
                if is_traced:
                    answer.insert(1 if thinks or message.get("reasoning") else 3, marks.SAMPLED)
                prompt += answer
            elif role in ("system", "developer"):
                prompt.append(Text(message["content"] + tools))
                tools = ""
            else:
                prompt.append(Text(message["content"]))
            prompt.append(self._end)

        if conversation.is_open and messages[-1]["role"] == "assistant":
            prompt.pop()
        elif variables.get("add_generation_prompt", True):
            prompt += *[marks.OUTSIDE] * is_traced, Text("\nAssistant"), self._start, self._think
            if not thinks:
                prompt.append(self._end_think)
        return prompt

    def _answer(self, message: Message) -> Prompt:
        reasoning = Text(message.get("reasoning") or "")
        spans: Prompt = [self._think, reasoning, self._end_think, Text(message["content"])]
        for call in message.get("tool_calls") or ():
            written = compact_json({key: call["function"][key] for key in ("name", "arguments")})
            spans += self._call, Text(written), self._end_call
        return spans


def _order(messages: list[Message]) -> list[int]:
    """The results that follow an assistant's calls go in the calls' order, and those of no call last."""
    places: dict[str | None, int] = {}
    keys, leader = [], 0
    for at, message in enumerate(messages):
        if places and message["role"] in ("tool", "function"):
            keys.append(
                (leader, places.get(message.get("tool_call_id"), len(messages[leader]["tool_calls"])))
            )
            continue
        calls = list(enumerate(message.get("tool_calls") or ())) if message["role"] == "assistant" else []
        places, leader = {optional(call, "id", str): place for place, call in calls[::-1]}, at
        keys.append((at, -1))
    return sorted(range(len(messages)), key=keys.__getitem__)


def _described(tools: object) -> str:
    functions = []
    for tool in array(tools, "tools"):
        given = required(required(tool, dict, "tools").get("function", tool), dict, "tools")
        function = {
            "name": given.get("name"),
            "description": given.get("description") or "",
            "parameters": _completed(optional(given, "parameters", dict, "tools: ") or {}),
        }
        functions.append({"type": "function", "function": function})
    return f"\nThe tool definition is:\n\n```json\n{compact_json(functions)}\n```"


def _completed(schema: dict[str, Any]) -> dict[str, Any]:
    """A missing `type` goes first, and missing `properties` right after the type."""
    completed: dict[str, Any] = {}
    for key, value in (schema if "type" in schema else {"type": "object"} | schema).items():
        completed[key] = value
        if key == "type" and "properties" not in schema:
            completed["properties"] = {}
    return completed
