"""Compares tokmap's ids with the engine's, for one request at a time. No check makes the engine generate."""

from enum import Enum
from typing import NamedTuple

import msgspec

from tokmap.server.api.call import Headers
from tokmap.server.api.native.following import Disagreement
from tokmap.server.following import results
from tokmap.server.following.asking import Asker, CannotAsk, RunHere, with_fields
from tokmap.server.following.link import CHECK_SECONDS, NoAnswer, at_most
from tokmap.server.models.catalog import Model
from tokmap.verify.engine_requests import CHAT, COMPLETION, built_in

# A longer request is not sampled.
LONGEST_SAMPLE = 4 << 20
# A reply has at most an id of seven digits for each byte of its request, and the tokens of its pictures.
_LONGEST_REPLY, _REPLY_PER_BYTE = 1 << 20, 8
# With these, a server says nothing of the request.
_BUSY = (408, 429, 502, 503, 504)


class Check(NamedTuple):
    """A probe, which is one of the requests of `tokmap verify`, or a sampled request."""

    name: str
    path: str
    body: bytes
    headers: Headers
    is_probe: bool = False


class Outcome(Enum):
    EQUAL = "equal"
    # The engine refuses the request, or its prompt is not the same from one moment to the next.
    SKIPPED = "skipped"


def probes(model: Model) -> list[Check]:
    return [
        Check(name, CHAT if "messages" in body else COMPLETION, msgspec.json.encode(body), Headers(), True)
        for name, body in built_in(sorted(set(model.compiled.info.roles.values())))
    ]


def few(probes: list[Check], turn: int) -> list[Check]:
    """The largest chats with and without tools, which most changes touch, and two others by turns."""
    chats = sorted(
        (each for each in probes if each.path == CHAT), key=lambda each: -each.body.count(b'"role"')
    )
    fixed = [next(each for each in chats if (b'"tools"' in each.body) is has) for has in (False, True)]
    rest = [each for each in probes if each not in fixed]
    return [*fixed, *(rest[(2 * turn + place) % len(rest)] for place in (0, 1))]


async def run(check: Check, name: str, asker: Asker, run_here: RunHere) -> Outcome | Disagreement:
    """`name` is that of tokmap's model. Raises NoAnswer, or Failure if tokmap has no room for it."""
    first = await _once(check, name, asker, run_here)
    if isinstance(first, Outcome):
        return first
    # It counts only if it repeats. The date may have turned over between the two answers, and a prompt
    # may hold the time, or an id that is made up for each request.
    second = await _once(check, name, asker, run_here)
    return second if isinstance(second, Outcome) else first[0] if first == second else Outcome.SKIPPED


async def _once(
    check: Check, name: str, asker: Asker, run_here: RunHere
) -> Outcome | tuple[Disagreement, object]:
    """A difference comes with both answers."""
    body = with_fields(check.body, model=name) if check.is_probe else check.body
    has_room = at_most(_LONGEST_REPLY + _REPLY_PER_BYTE * len(body))
    try:
        everything = await asker.ask(check.path, check.headers, body, CHECK_SECONDS, has_room)
    except CannotAsk:
        if not check.is_probe or check.path != CHAT:
            return Outcome.SKIPPED
        # The engine's route for counting reads this chat in its own way, which tokmap's follows too.
        everything = await asker.ask(asker.server.tokenize, check.headers, body, CHECK_SECONDS, has_room)
    for path, asked, response, _ in everything:
        if response.status in _BUSY:
            raise NoAnswer(f"it answers {path} with {response.status}")
        if response.status != 200:
            return Outcome.SKIPPED
        theirs = results.read(path, response.body)
        reply = await run_here(path, check.headers, with_fields(asked, model=name))
        if reply.status != 200:
            if reply.is_unsupported or reply.reason == "too_long" or not check.is_probe:
                return Outcome.SKIPPED
            return Disagreement(request=check.name, route=path, kind="refusal"), theirs
        ours = results.read(path, reply.body)
        if difference := results.compare(check.name, path, ours, theirs):
            return difference, (ours, theirs)
    return Outcome.EQUAL if everything else Outcome.SKIPPED
