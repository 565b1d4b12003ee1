"""Chats for Kimi K3, whose format vLLM leaves to the code in the model's folder."""

import itertools

from tokmap.chat.renderer import Budget, ChatModel, Conversation, Message
from tokmap.chat.renderers.kimi.k3 import K3Renderer
from tokmap.engines.engine import Api
from tokmap.engines.options import ChatOptions
from tokmap.engines.requests.chat import Chat
from tokmap.engines.vllm import messages
from tokmap.engines.vllm.readers.reader import Reader
from tokmap.errors import UnsupportedError


class K3Reader(Reader):
    format = K3Renderer
    has_offsets = False
    keeps_inline_system = True
    parses_arguments = True
    used_up_parts = "joined"

    def __init__(self, model: ChatModel, options: ChatOptions) -> None:
        info = model.info
        if info.model_type == "kimi_k31" or "KimiK31ForConditionalGeneration" in info.architectures:
            raise UnsupportedError("vLLM renders these chats with Kimi K3.1's own code, which tokmap lacks")
        super().__init__(model, options)

    def read(self, api: Api, chat: Chat, untrusted: bool, budget: Budget | None) -> Conversation:
        arguments = self.arguments(api, chat)
        if "image_prompts" in arguments:
            raise UnsupportedError("image_prompts is not supported for Kimi K3")
        if (thinks := arguments.get("enable_thinking")) is not None:
            arguments.setdefault("thinking", thinks)
        if (effort := arguments.get("reasoning_effort")) == "none":
            arguments.setdefault("thinking", False)
        elif effort is not None:
            arguments.setdefault("thinking_effort", effort)
        if chat.tools and chat.tool_choice not in (None, "auto"):
            arguments["tool_choice"] = chat.tool_choice
        if chat.response_format is not None:
            arguments["response_format"] = chat.response_format
        turns = messages.rewritten(chat.messages, as_parts=True, knows_developer=True, joins_results=False)
        _follow_aliases(turns)
        return Conversation(turns, arguments, False, untrusted)


def _follow_aliases(turns: list[Message]) -> None:
    """The results that come right after their calls may name them as FUNCTION:PLACE."""
    runs = [list(run) for _, run in itertools.groupby(turns, lambda turn: turn["role"])]
    for before, run in itertools.pairwise(runs):
        if run[0]["role"] == "tool":
            places: dict[object, int] = {}
            for place, call in enumerate(before[-1].get("tool_calls", ())):
                for alias in (str(call.get("id") or ""), f"{call['function']['name']}:{place}"):
                    places.setdefault(alias or place, place)
            if all(turn.get("tool_call_id") in places for turn in run):
                for turn in run:
                    turn["call_place"] = places[turn["tool_call_id"]]
