"""Harmony's messages: a header, texts that are encoded one by one, and an ending token."""

from collections.abc import Sequence

import msgspec

from tokmap.chat.renderer import Span, Text
from tokmap.errors import InputError

# The vocabulary is the Harmony library's, whatever the model's files hold.
CONTROL_IDS = {
    "<|constrain|>": 200003,
    "<|channel|>": 200005,
    "<|start|>": 200006,
    "<|end|>": 200007,
    "<|message|>": 200008,
    "<|call|>": 200012,
}
_CONSTRAIN, CHANNEL, START, _END, MESSAGE, _CALL = CONTROL_IDS.values()
# The words of the usual headers are single tokens, which spares encoding them for every message.
WORD_IDS = {
    "user": 1428,
    "assistant": 173781,
    "system": 17360,
    "developer": 77944,
    "final": 17196,
    "analysis": 35644,
}
_USER, ASSISTANT, _SYSTEM, _DEVELOPER, _FINAL, _ANALYSIS = WORD_IDS.values()
_ROLE_BY_ID = {word_id: word for word, word_id in WORD_IDS.items()}

_FINAL_HEADER = (ASSISTANT, CHANNEL, _FINAL)
_ANALYSIS_HEADER = (ASSISTANT, CHANNEL, _ANALYSIS)
_COMMENTARY_JSON = Text("commentary json")
_COMMENTARY_TO_ASSISTANT = Text("commentary to=assistant")
# Every result repeats its function's name, which the request gives only once.
MAX_AUTHOR = 1024
_EFFORTS = ("low", "medium", "high")
ROLES = ("user", "assistant", "system", "developer", "tool")


class HarmonyMessage(msgspec.Struct, gc=False):
    header: Sequence[Span]
    texts: str | Sequence[str]
    end: int = _END
    # Reasoning is left out of the prompt once an answer has followed it.
    is_reasoning: bool = False
    is_answer: bool = False
    # Whether it is the format's own, with no instructions of the caller's in it.
    is_preamble: bool = False

    @property
    def role(self) -> str:
        """A tool's message is headed by the tool's name."""
        author = self.header[0]
        if isinstance(author, int):
            return _ROLE_BY_ID[author]
        name = author if isinstance(author, str) else author.text
        return "assistant" if name.startswith("assistant to=") else name if name in ROLES else "tool"


def user(texts: str | Sequence[str]) -> HarmonyMessage:
    return HarmonyMessage((_USER,), texts)


def answer(texts: str | Sequence[str]) -> HarmonyMessage:
    return HarmonyMessage(_FINAL_HEADER, texts, is_answer=True)


def reasoning(text: str) -> HarmonyMessage:
    return HarmonyMessage(_ANALYSIS_HEADER, text, is_reasoning=True)


def call(name: str, arguments: str) -> HarmonyMessage:
    header = Text(f"assistant to=functions.{name}"), CHANNEL, _COMMENTARY_JSON
    return HarmonyMessage(header, arguments, _CALL)


def result(author: str, text: str) -> HarmonyMessage:
    if len(author) > MAX_AUTHOR:
        raise InputError(f"a called function's name has more than {MAX_AUTHOR:,} characters", "messages")
    return HarmonyMessage((Text(author), CHANNEL, _COMMENTARY_TO_ASSISTANT), text)


def system(date: str, effort: str | None, instructions: str | None, has_functions: bool) -> HarmonyMessage:
    if effort is not None and effort not in _EFFORTS:
        raise InputError(f"gpt-oss takes a reasoning effort of {', '.join(_EFFORTS)}", "reasoning_effort")
    lines = [
        "You are ChatGPT, a large language model trained by OpenAI.",
        *([] if instructions is None else [instructions]),
        f"Knowledge cutoff: 2024-06\nCurrent date: {date}\n\nReasoning: {effort or 'medium'}\n",
        "# Valid channels: analysis, commentary, final. Channel must be included for every message.",
    ]
    if has_functions:
        lines.append("Calls to these tools must go to the commentary channel: 'functions'.")
    return HarmonyMessage((_SYSTEM,), "\n".join(lines), is_preamble=instructions is None)


def developer(instructions: str | None, tools: str | None = None) -> HarmonyMessage:
    sections = [] if instructions is None else ["# Instructions", instructions]
    text = "\n\n".join([*sections, tools] if tools else sections)
    return HarmonyMessage((_DEVELOPER,), text, is_preamble=instructions is None)


def of_any_kind(
    role: object,
    texts: Sequence[str],
    *,
    name: str | None = None,
    channel: str | None = None,
    recipient: str | None = None,
    content_type: str | None = None,
) -> HarmonyMessage:
    """The other functions are short cuts for the usual messages."""
    if role not in ROLES:
        raise InputError(f"a role for gpt-oss must be one of {', '.join(ROLES)}", "messages")
    if role != "tool":
        author = [str(role), f":{name}"] if name else [str(role)]
    elif name:
        author = [name]
    else:
        raise InputError("a tool's message needs a name", "messages")
    address = [channel] if channel else []
    if recipient and recipient != "all":
        (address if channel == "commentary" else author).append(f" to={recipient}")
    header: list[Span] = [*map(Text, author)]
    if address:
        header += CHANNEL, *map(Text, address)
    if content_type:
        header += Text(" "), _CONSTRAIN, Text(content_type.removeprefix("<|constrain|>"))
    end = _CALL if role == "assistant" and recipient else _END
    return HarmonyMessage(
        header, texts, end, channel == "analysis", role == "assistant" and channel == "final"
    )
