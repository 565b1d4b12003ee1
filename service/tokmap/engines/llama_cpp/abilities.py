"""What a template takes, found as llama-server finds it: by rendering small chats."""

import re
from typing import TYPE_CHECKING, Any

from tokmap.chat.renderer import Budget, Message
from tokmap.engines.llama_cpp.conversation import Abilities
from tokmap.errors import InputError

if TYPE_CHECKING:
    from tokmap.chat.renderers.jinja.template import Template

_SIGN = "Qx7Zk"
# Kimi's and LFM2's templates get markers of reasoning too.
_REASONING = re.compile("think|thought|reason|analysis|im_middle|tool_list_start", re.IGNORECASE)
# gpt-oss, Gemma 4 and Mistral.
_KNOWN_TO_JOIN = re.compile(r"<\|channel\|>|<\|tool_call>call:|\[AVAILABLE_TOOLS\]")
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


def of(template: "Template", source: str, budget: Budget | None) -> Abilities:
    def prompt(messages: list[Message], tools: list[Any], **more: object) -> str:
        variables = {"tools": tools, "bos_token": "", "eos_token": "", "add_generation_prompt": True}
        try:
            return "".join(template.render(messages, variables | more, budget))
        except InputError:
            return ""

    def says(role: str, strings: bool) -> Message:
        return {"role": role, "content": _SIGN if strings else [{"type": "text", "text": _SIGN}]}

    strings = _SIGN in prompt([says("user", True)], []) or _SIGN not in prompt([says("user", False)], [])
    opening, quiet = (prompt([says("user", strings)], [], enable_thinking=on) for on in (True, False))
    answered = prompt([says("user", strings), says("assistant", strings)], [], enable_thinking=False)
    ends_otherwise = opening.partition(_SIGN)[2] != quiet.partition(_SIGN)[2]
    return Abilities(
        strings=strings,
        # llama-server passes parts on if the template fails on a null tool, which its Jinja does less often.
        joins_parts=strings and bool(prompt([_USER], [None]) or _KNOWN_TO_JOIN.search(source)),
        one_part_is_a_string=prompt([says("user", False)], []) == prompt([says("user", True)], []),
        system=_SIGN in prompt([says("system", strings), _USER], []),
        object_arguments=_SIGN in prompt(_WITH_CALL, [_TOOL]),
        thinks="enable_thinking" in source and (ends_otherwise or "reasoning_content" in source),
        continues=not _REASONING.search(source)
        and answered.startswith(quiet + _SIGN)
        and quiet.startswith(
            prompt([says("user", strings)], [], add_generation_prompt=False, eos_token=_SIGN)
        ),
    )
