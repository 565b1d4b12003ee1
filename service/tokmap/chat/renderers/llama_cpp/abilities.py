"""What a template takes, found as llama-server finds it: by rendering small chats."""

from typing import TYPE_CHECKING, Any

from tokmap.chat.messages import Message
from tokmap.chat.renderer import Budget
from tokmap.chat.renderers.llama_cpp.conversation import Abilities
from tokmap.errors import InputError

if TYPE_CHECKING:
    from tokmap.chat.renderers.jinja.template import Template

_SIGN = "Qx7Zk"
_USER = {"role": "user", "content": "User message"}
_PARAMETERS = {
    "type": "object",
    "properties": {"arg": {"type": "string", "description": "An argument"}},
    "required": ["arg"],
}
_TOOL = {
    "type": "function",
    "function": {"name": "tool1", "description": "A tool", "parameters": _PARAMETERS},
}
_CALL = {"id": "call00001", "type": "function", "function": {"name": "tool1", "arguments": {"arg": _SIGN}}}
_WITH_CALL: list[Message] = [
    _USER,
    {"role": "assistant", "content": "", "tool_calls": [_CALL]},
    {"role": "tool", "content": "Tool response", "tool_call_id": "call00001"},
    {"role": "assistant", "content": "The answer"},
    _USER,
]


def of(template: "Template", budget: Budget | None) -> Abilities:
    def shows_sign(messages: list[Message], tools: list[Any]) -> bool:
        variables = {"tools": tools, "bos_token": "", "eos_token": "", "add_generation_prompt": True}
        try:
            return _SIGN in "".join(template.render(messages, variables, budget))
        except InputError:
            return False

    def says(role: str, strings: bool) -> Message:
        return {"role": role, "content": _SIGN if strings else [{"type": "text", "text": _SIGN}]}

    strings = shows_sign([says("user", True)], []) or not shows_sign([says("user", False)], [])
    system = shows_sign([says("system", strings), _USER], [])
    return Abilities(strings, system, shows_sign(_WITH_CALL, [_TOOL]))
