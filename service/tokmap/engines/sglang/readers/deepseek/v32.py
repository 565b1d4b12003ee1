"""Chats for DeepSeek V3.2."""

from tokmap.chat.renderer import Budget, Conversation, Message
from tokmap.chat.renderers.deepseek.v32 import V32Renderer
from tokmap.engines.sglang.chats import Completion
from tokmap.engines.sglang.readers.reader import Framed, Reader, framed, shaped
from tokmap.errors import InputError


class V32Reader(Reader):
    format = V32Renderer

    def read(self, completion: Completion, untrusted: bool, budget: Budget | None) -> Framed:
        messages = [shaped(message, as_parts=False) for message in completion.messages]
        reply = self.take_reply(completion, messages, untrusted)
        if messages[0]["role"] != "system":
            messages.insert(0, {"role": "system", "content": ""})
        # Even if one is chosen, all are shown.
        if completion.shown_tools():
            messages[0]["tools"] = completion.tools
        thinks = bool(completion.kwargs.get("thinking"))
        _check(messages, thinks)
        for message in messages:
            if "reasoning_content" in message:
                message["reasoning"] = message["reasoning_content"]
        opens = completion.opens_turn is not False and messages[-1]["role"] != "assistant"
        variables = {"thinking": thinks, "add_generation_prompt": opens}
        return framed(
            Conversation(messages, variables, False, untrusted), self.ends[0], [*self.ends[1], *reply]
        )


def _check(messages: list[Message], thinks: bool) -> None:
    roles = [message["role"] for message in messages]
    if thinks and "developer" in [role for role in roles if role in ("user", "developer")][:-1]:
        raise InputError(
            "with thinking, SGLang fails on a developer message before the last question", "messages"
        )
    for previous, message in zip(roles, messages[1:], strict=False):
        if message["role"] == "tool" and previous not in ("assistant", "tool"):
            raise InputError("a tool message has no call to answer", "messages")
        if any(type(call["function"]["arguments"]) is not dict for call in message.get("tool_calls", ())):
            raise InputError("the arguments of a call must be a JSON object", "messages")
