"""The Harmony messages of one request, with the system and developer messages that vLLM puts among them."""

import datetime
import os
from collections.abc import Sequence

from tokmap.chat.renderer import Text
from tokmap.chat.renderers.harmony import messages as harmony


class Transcript(list[harmony.HarmonyMessage]):
    def __init__(self, instructions: str | None, tools: str | None, effort: str | None) -> None:
        """`tools` is their text. It is empty if none is a function, which still makes a developer message."""
        self._has_functions = bool(tools)
        self._instructs_as_system = os.environ.get("VLLM_GPT_OSS_HARMONY_SYSTEM_INSTRUCTIONS", "0") != "0"
        in_system, in_developer = (instructions, None) if self._instructs_as_system else (None, instructions)
        self._system(in_system, effort)
        if in_developer or tools is not None:
            self.append(harmony.developer(in_developer, tools))

    def instruct(self, role: str, instructions: str) -> None:
        """A system or developer message that is not the first."""
        if self._instructs_as_system and role == "system":
            self._system(instructions, None)
        else:
            self.append(harmony.developer(None if self._instructs_as_system else instructions))

    def add(self, role: object, texts: Sequence[str], **header: str | None) -> None:
        """vLLM moves a typed message's recipient before the channel, and drops <|constrain|>."""
        message = harmony.of_any_kind(role, texts, **header)
        recipient, kind = (
            header.get("recipient"),
            (header.get("content_type") or "").removeprefix("<|constrain|>"),
        )
        is_moved = role == "assistant" and not header.get("name") and header.get("channel") == "commentary"
        if is_moved and kind and recipient not in (None, "", "all"):
            message.header = Text(f"assistant to={recipient}"), harmony.CHANNEL, Text(f"commentary {kind}")
        self.append(message)

    def _system(self, instructions: str | None, effort: str | None) -> None:
        date = os.environ.get("VLLM_SYSTEM_START_DATE") or datetime.date.today().isoformat()
        self.append(harmony.system(date, effort, instructions, self._has_functions))
