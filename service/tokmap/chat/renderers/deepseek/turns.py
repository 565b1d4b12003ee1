"""A conversation as DeepSeek V4 and later see it: tools' results are part of the user's turn."""

from dataclasses import dataclass, field
from typing import Any

from tokmap.chat.renderer import Conversation, Prompt
from tokmap.chat.tracing import marks


@dataclass(slots=True)
class Turn:
    role: str
    content: Prompt
    task: str | None = None
    reasoning: Prompt = field(default_factory=list)
    calls: list[dict[str, Any]] | None = None
    tools: list[dict[str, Any]] | None = None
    # What follows the tools.
    appendix: Prompt = field(default_factory=list)
    # Of a tool's result.
    call_id: str | None = None
    # Whether a user's turn holds nothing but results.
    only_results: bool = False
    # Of its message, in a conversation that is traced.
    index: int = -1


def numbered(turns: list[Turn], conversation: Conversation) -> list[Turn]:
    """There is a turn for each of the conversation's messages."""
    if conversation.report:
        for index, turn in enumerate(turns):
            turn.index = index
    return turns


def merged(messages: list[Turn]) -> list[Turn]:
    """Each run of user and tool messages becomes one turn. A question after a task starts another."""
    runs: list[list[Turn]] = []
    for message in messages:
        first = runs[-1][0] if runs and runs[-1][0].role in ("user", "tool") else None
        if first and (message.role == "tool" or (message.role == "user" and _task(first) is None)):
            runs[-1].append(message)
        else:
            runs.append([message])

    turns = []
    places: dict[Any, int] = {}
    for run in runs:
        turn = run[0]
        if turn.role == "assistant" and turn.calls:
            ids = (call.get("id") or call["function"].get("id") for call in turn.calls)
            places = {id: place for place, id in enumerate(ids) if id and isinstance(id, str)}
        turns.append(_joined(run, places) if len(run) > 1 or turn.role == "tool" else turn)
    return turns


def _task(message: Turn) -> str | None:
    return None if message.role == "tool" else message.task


def _joined(run: list[Turn], places: dict[Any, int]) -> Turn:
    """The results are put in the order of their calls, whose `places` are by id."""
    results = [message for message in run if message.role == "tool"]
    in_order = iter(sorted(results, key=lambda result: places.get(result.call_id, 0)))
    content: Prompt = []
    written = [next(in_order) if message.role == "tool" else message for message in run]
    for message in written:
        if message.index >= 0:
            content.append(marks.turn(message.index))
        if message.role == "tool":
            content += "<tool_result>", *message.content, "</tool_result>", "\n\n"
        else:
            content += *message.content, "\n\n"
    only_results, index = len(results) == len(run), written[0].index
    return Turn(
        "user", content[:-1], _task(run[0]), tools=run[0].tools, only_results=only_results, index=index
    )
