"""Compares tokmap's ids with the engine's, for one request at a time. No check makes the engine generate."""

from collections.abc import AsyncIterator, Sequence
from enum import Enum
from typing import NamedTuple

import msgspec

from tokmap.spec import ModelInfo
from tokmap.verify.engine import results
from tokmap.verify.engine.asking import Asked, Asker, CannotAsk, OwnReply, Question, with_fields
from tokmap.verify.engine.link import CHECK_SECONDS, at_most
from tokmap.verify.engine.requests import CHAT, COMPLETION, built_in
from tokmap.verify.engine.results import Disagreement, NoAnswer, Result

# A reply has at most an id of seven digits for each byte of its request, and the tokens of its pictures.
_LONGEST_REPLY, _REPLY_PER_BYTE = 1 << 20, 8
# With these, a server says nothing of the request.
_BUSY = (408, 429, 502, 503, 504)


class Outcome(Enum):
    EQUAL = "equal"
    # The engine refuses the request, or its prompt is not the same from one moment to the next.
    SKIPPED = "skipped"


class Compared(NamedTuple):
    """One request to the engine. If that was refused, tokmap was not asked."""

    asked: Asked
    reply: OwnReply | None = None
    ours: Sequence[Result] = ()
    theirs: Sequence[Result] = ()
    difference: Disagreement | None = None


def probes(info: ModelInfo, **fields: str) -> list[Question]:
    return [
        Question(
            CHAT if "messages" in body else COMPLETION,
            msgspec.json.encode(body | fields),
            name,
            is_probe=True,
        )
        for name, body in built_in(sorted(set(info.roles.values())))
    ]


def few(probes: list[Question], turn: int) -> list[Question]:
    """The largest chats with and without tools, which most changes touch, and two others by turns."""
    chats = sorted(
        (each for each in probes if each.path == CHAT), key=lambda each: -each.body.count(b'"role"')
    )
    fixed = [next(each for each in chats if (b'"tools"' in each.body) is has) for has in (False, True)]
    rest = [each for each in probes if each not in fixed]
    return [*fixed, *(rest[(2 * turn + place) % len(rest)] for place in (0, 1))]


async def compare(
    question: Question, model: str, asker: Asker, seconds: float, most_bytes: int
) -> AsyncIterator[Compared]:
    """`model` is the name of tokmap's. Raises CannotAsk, NoAnswer, or Failure if tokmap has no room."""
    has_room = at_most(most_bytes)
    try:
        everything = await asker.ask(question, seconds, has_room)
    except CannotAsk:
        if not question.is_probe or question.path != CHAT:
            raise
        # The engine's route for counting reads this chat in its own way, which tokmap's follows too.
        everything = await asker.ask(question._replace(path=asker.server.tokenize), seconds, has_room)
    if not everything:
        raise CannotAsk("it holds no text")
    for asked in everything:
        if asked.response.status != 200:
            yield Compared(asked)
            continue
        theirs = results.read(asked.path, asked.response.body)
        reply = await asker.run_here(asked.path, with_fields(asked.body, model=model), question)
        if reply.status != 200:
            yield Compared(
                asked,
                reply,
                (),
                theirs,
                Disagreement(request=question.name, route=asked.path, kind="refusal"),
            )
            continue
        ours = results.read(asked.path, reply.body)
        yield Compared(asked, reply, ours, theirs, results.compare(question.name, asked.path, ours, theirs))


async def judge(question: Question, model: str, asker: Asker) -> Outcome | Disagreement:
    """For a server that follows the engine, to which a false alarm would be costly."""
    first = await _once(question, model, asker)
    if isinstance(first, Outcome):
        return first
    # It counts only if it repeats. The date may have turned over between the two answers, and a prompt
    # may hold the time, or an id that is made up for each request.
    second = await _once(question, model, asker)
    return second if isinstance(second, Outcome) else first[0] if first == second else Outcome.SKIPPED


async def _once(question: Question, model: str, asker: Asker) -> Outcome | tuple[Disagreement, object]:
    """A difference comes with both answers."""
    most_bytes = _LONGEST_REPLY + _REPLY_PER_BYTE * len(question.body)
    try:
        async for asked, reply, ours, theirs, difference in compare(
            question, model, asker, CHECK_SECONDS, most_bytes
        ):
            if asked.response.status in _BUSY:
                raise NoAnswer(f"it answers {asked.path} with {asked.response.status}")
            if (
                not reply
                or reply.is_unsupported
                or reply.reason == "too_long"
                or not (ours or question.is_probe)
            ):
                return Outcome.SKIPPED
            if difference:
                return difference, [(each.ids(), each.count, each.features) for each in (*ours, *theirs)]
    except CannotAsk:
        return Outcome.SKIPPED
    return Outcome.EQUAL
