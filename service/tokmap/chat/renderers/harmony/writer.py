"""Harmony messages as the spans of a prompt."""

import datetime
import os
from collections.abc import Sequence

from tokmap.chat.renderer import Prompt, Span, Text
from tokmap.errors import InputError

# vLLM takes the vocabulary from the Harmony library, whatever the model's files hold.
CONTROL_IDS = {
    "<|constrain|>": 200003,
    "<|channel|>": 200005,
    "<|start|>": 200006,
    "<|end|>": 200007,
    "<|message|>": 200008,
    "<|call|>": 200012,
}
_CONSTRAIN, _CHANNEL, _START, _END, _MESSAGE, _CALL = CONTROL_IDS.values()
# The words of the usual headers are single tokens, which spares encoding them for every message.
WORD_IDS = {
    "user": 1428,
    "assistant": 173781,
    "system": 17360,
    "developer": 77944,
    "final": 17196,
    "analysis": 35644,
}
_USER, _ASSISTANT, _SYSTEM, _DEVELOPER, _FINAL, _ANALYSIS = WORD_IDS.values()

_USER_HEADER = (_START, _USER, _MESSAGE)
_FINAL_HEADER = (_START, _ASSISTANT, _CHANNEL, _FINAL, _MESSAGE)
_ANALYSIS_HEADER = (_START, _ASSISTANT, _CHANNEL, _ANALYSIS, _MESSAGE)
_COMMENTARY_JSON = Text("commentary json")
_COMMENTARY_TO_ASSISTANT = Text("commentary to=assistant")
# Every result repeats its function's name, which the request gives only once.
MAX_AUTHOR = 1024
_EFFORTS = ("low", "medium", "high")
ROLES = ("user", "assistant", "system", "developer", "tool")


class Writer:
    """Takes a conversation's messages in order. The texts of one message are encoded separately."""

    def __init__(self, instructions: str | None, tools: str | None, effort: str | None) -> None:
        """`tools` is their text. It is empty if none is a function, which still makes a developer message."""
        if effort is not None and effort not in _EFFORTS:
            raise InputError(f"gpt-oss takes a reasoning effort of {', '.join(_EFFORTS)}", "reasoning_effort")
        self._spans: Prompt = []
        # Where reasoning lies that no answer has followed yet, and where that lies which one has.
        self._pending: list[slice] = []
        self._dropped: list[slice] = []
        self._has_functions = bool(tools)
        self._instructs_as_system = os.environ.get("VLLM_GPT_OSS_HARMONY_SYSTEM_INSTRUCTIONS", "0") != "0"

        in_system, in_developer = (instructions, None) if self._instructs_as_system else (None, instructions)
        self._system(in_system, effort)
        if in_developer or tools is not None:
            self._developer(in_developer, tools)

    def instruct(self, role: str, instructions: str) -> None:
        """A system or developer message that is not the first."""
        if not self._instructs_as_system:
            self._developer(instructions, None)
        elif role == "system":
            self._system(instructions, None)
        else:
            self._developer(None, None)

    def user(self, texts: str | Sequence[str]) -> None:
        self._spans += _USER_HEADER
        self._spans += (Text(texts), _END) if isinstance(texts, str) else (*map(Text, texts), _END)

    def answer(self, texts: str | Sequence[str]) -> None:
        if self._pending:
            self._drop_reasoning()
        self._spans += _FINAL_HEADER
        self._spans += (Text(texts), _END) if isinstance(texts, str) else (*map(Text, texts), _END)

    def reasoning(self, text: str) -> None:
        start = len(self._spans)
        self._spans += *_ANALYSIS_HEADER, Text(text), _END
        self._pending.append(slice(start, len(self._spans)))

    def call(self, name: str, arguments: str) -> None:
        author = Text(f"assistant to=functions.{name}")
        self._spans += _START, author, _CHANNEL, _COMMENTARY_JSON, _MESSAGE, Text(arguments), _CALL

    def result(self, author: str, text: str) -> None:
        if len(author) > MAX_AUTHOR:
            raise InputError(f"a called function's name has more than {MAX_AUTHOR:,} characters", "messages")
        self._spans += _START, Text(author), _CHANNEL, _COMMENTARY_TO_ASSISTANT, _MESSAGE, Text(text), _END

    def message(
        self,
        role: object,
        texts: Sequence[str],
        *,
        name: str | None = None,
        channel: str | None = None,
        recipient: str | None = None,
        content_type: str | None = None,
    ) -> None:
        """Any message. The other methods are short cuts for the usual ones."""
        if role not in ROLES:
            raise InputError(f"a role for gpt-oss must be one of {', '.join(ROLES)}", "messages")
        if role != "tool":
            author = [str(role), f":{name}"] if name else [str(role)]
        elif name:
            author = [name]
        else:
            raise InputError("a tool's message needs a name", "messages")
        if role == "assistant" and channel == "final":
            self._drop_reasoning()
        start = len(self._spans)
        end = _CALL if role == "assistant" and recipient else _END
        header = _header(author, channel, recipient, content_type)
        self._spans += _START, *header, _MESSAGE, *map(Text, texts), end
        if channel == "analysis":
            self._pending.append(slice(start, len(self._spans)))

    def prompt(self) -> Prompt:
        kept: Prompt = []
        start = 0
        for dropped in self._dropped:
            kept += self._spans[start : dropped.start]
            start = dropped.stop
        return [*kept, *self._spans[start:], _START, _ASSISTANT]

    def _drop_reasoning(self) -> None:
        self._dropped += self._pending
        self._pending.clear()

    def _system(self, instructions: str | None, effort: str | None) -> None:
        date = os.environ.get("VLLM_SYSTEM_START_DATE") or datetime.date.today().isoformat()
        lines = [
            "You are ChatGPT, a large language model trained by OpenAI.",
            *([] if instructions is None else [instructions]),
            f"Knowledge cutoff: 2024-06\nCurrent date: {date}\n\nReasoning: {effort or 'medium'}\n",
            "# Valid channels: analysis, commentary, final. Channel must be included for every message.",
        ]
        if self._has_functions:
            lines.append("Calls to these tools must go to the commentary channel: 'functions'.")
        self._spans += _START, _SYSTEM, _MESSAGE, Text("\n".join(lines)), _END

    def _developer(self, instructions: str | None, tools: str | None) -> None:
        sections = [] if instructions is None else ["# Instructions", instructions]
        if tools:
            sections.append(tools)
        self._spans += _START, _DEVELOPER, _MESSAGE, Text("\n\n".join(sections)), _END


def _header(
    author: list[str], channel: str | None, recipient: str | None, content_type: str | None
) -> list[Span]:
    route = [channel] if channel else []
    if recipient and recipient != "all":
        (route if channel == "commentary" else author).append(f" to={recipient}")
    kind = (content_type or "").removeprefix("<|constrain|>")
    # vLLM moves the recipient of an assistant's typed message before the channel, and drops <|constrain|>.
    channel, _, recipient = "".join(route).partition(" to=")
    if "".join(author) == "assistant" and channel and recipient and kind:
        return [Text(f"assistant to={recipient}"), _CHANNEL, Text(f"{channel} {kind}")]
    header: list[Span] = [*map(Text, author)]
    if route:
        header += _CHANNEL, *map(Text, route)
    if content_type:
        header += Text(" "), _CONSTRAIN, Text(kind)
    return header
