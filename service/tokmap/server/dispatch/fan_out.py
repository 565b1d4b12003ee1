"""Spreads a large batch over the workers, without the front process parsing it.

A body is usually `{options, "texts": [item, item, ...], options}`. The front finds the array's two ends,
and cuts between them where the bytes look like the gap between two items. The workers prove the guess: if
every piece parses as a list, the cuts were right. If not, or with pairs or padding, a worker reads the body
and cuts it. A batch with an error in it runs whole in the end, so that the message is the usual one.
"""

import asyncio
import re
from dataclasses import dataclass
from time import monotonic

from tokmap.server.api.call import Headers, Operation, Reply
from tokmap.server.api.native import handlers, pieces
from tokmap.server.failure import Overdue
from tokmap.server.settings import Settings
from tokmap.server.workers.channel import Answer
from tokmap.server.workers.pool import Pool
from tokmap.server.workers.wire import Chunks, Order

FROM_BYTES = 64 << 10
_ENVELOPE_BYTES = 1024
_OPTION = (
    rb'\s*+"(?:model|add_special_tokens|parse_special_tokens|skip_special_tokens|truncate|truncate_side|return)"'
    rb'\s*+:\s*+(?:\w++|"[^"\\]*+"|\[[\w\s",]*+\])\s*+'
    rb'|\s*+"(?:pairs|pad)"\s*+:\s*+(?:null|false)\s*+'
)
_HEAD = re.compile(rb'\s*+\{(?:(?:%b),)*+\s*+"(texts|ids)"\s*+:\s*+\[' % _OPTION)
_TAIL = re.compile(rb"\]\s*+(?:,(?:%b))*+\}\s*+\Z" % _OPTION)
_PIECE_END = re.compile(pieces.PIECE_END)


@dataclass(frozen=True)
class _Kind:
    field: str
    # Its group is the comma between two items.
    gap: re.Pattern[bytes]
    piece: Operation
    plan: Operation | None = None


KINDS = {
    "/encode/batch": _Kind(
        "texts", re.compile(rb'"(?<=[^\\]")\s*+(,)\s*+"'), pieces.encode_piece, pieces.plan_encode
    ),
    "/decode/batch": _Kind("ids", re.compile(rb"\]\s*+(,)"), pieces.decode_piece),
}


class FanOut:
    def __init__(self, settings: Settings, pool: Pool, path: str, body: Chunks) -> None:
        self._settings = settings
        self._pool = pool
        self._path = path
        self._kind = KINDS[path]
        self._body = body
        self._ends_at = 0.0

    async def answer(self) -> Answer:
        if (parts := await self._guess()) and (answer := await self._run_all(parts)):
            return answer
        if self._kind.plan:
            plan = await self._run(self._kind.plan.__name__, self._body)
            if plan.reply.status == 413:
                return plan
            if plan.reply.status == 200 and (answer := await self._run_all(await _planned(plan.chunks))):
                return answer
        return await self._run(self._path, self._body)

    async def _guess(self) -> list[Chunks]:
        head = _HEAD.match(_first_bytes(self._body))
        tail = _TAIL.search(_last_bytes(self._body))
        if not head or not tail or head[1].decode() != self._kind.field:
            return []
        size = sum(map(len, self._body))
        items = _slice(self._body, head.end(), size - len(tail[0]))
        runs = await _cut(items, self._kind.gap, pieces.piece_size(size, self._settings.workers))
        opening = b"[%b%b,[" % (head[0], tail[0])
        return [[opening, *run, b"],null"] for run in runs]

    async def _run_all(self, parts: list[Chunks], width: int | None = None) -> Answer | None:
        """The joined results, or None if a piece was refused."""
        closing = b",null]" if width is None else b",%d]" % width
        waiting = list(enumerate(parts))[::-1]
        answers: dict[int, Answer] = {}
        items = 0

        async def feed() -> None:
            nonlocal items
            while waiting:
                index, part = waiting.pop()
                answer = await self._run(self._kind.piece.__name__, [*part, closing])
                if answer.reply.status == 413 or answer.reply.items:
                    answers[index] = answer
                if not answer.reply.items:
                    waiting.clear()
                items += answer.reply.items
                handlers.check_batch(self._settings, items, self._kind.field)

        # One more than there are workers, so that a piece is ready when a worker finishes.
        feeders = [asyncio.create_task(feed()) for _ in range(self._settings.workers + 1)]
        try:
            await asyncio.gather(*feeders)
        finally:
            for feeder in feeders:
                feeder.cancel()

        for answer in answers.values():
            if answer.reply.status == 413:
                return answer
        if not answers or len(answers) < len(parts):
            return None
        ordered = [answers[index] for index in range(len(parts))]
        if any(ordered[0].chunks):
            return _join(ordered)
        # The pieces only measured themselves, since they are to be padded to the longest of all.
        width = max(answer.reply.longest for answer in ordered)
        handlers.check_padding(self._settings, items, width)
        return await self._run_all(parts, width)

    async def _run(self, task: str, body: Chunks) -> Answer:
        """The request waits in line once, and has one deadline for all its jobs after the first."""
        if self._ends_at and monotonic() > self._ends_at:
            raise Overdue(self._settings.deadline)
        answer = await self._pool.run(Order(task, Headers()), body, large=True, first=bool(self._ends_at))
        self._ends_at = self._ends_at or monotonic() + self._settings.deadline
        return answer


def _join(answers: list[Answer]) -> Answer:
    chunks: Chunks = [handlers.RESULTS_START]
    for answer in answers:
        chunks += [*answer.chunks, b","]
    chunks[-1] = handlers.RESULTS_END
    tokens = sum(answer.reply.tokens for answer in answers)
    return Answer(Reply(b"", tokens, model=answers[0].reply.model), chunks)


async def _planned(plan: Chunks) -> list[Chunks]:
    return (await _cut(plan, _PIECE_END, 0))[:-1]


async def _cut(chunks: Chunks, gap: re.Pattern[bytes], size: int) -> list[Chunks]:
    """Runs of at least `size` bytes, without the gaps between them. A gap across two chunks is not used."""
    runs: list[Chunks] = [[]]
    filled = 0
    for whole in chunks:
        chunk = memoryview(whole)
        while found := gap.search(chunk, max(0, size - filled)):
            start, end = found.span(gap.groups)
            runs[-1].append(chunk[:start])
            runs.append([])
            chunk, filled = chunk[end:], 0
        runs[-1].append(chunk)
        filled += len(chunk)
        if filled > size:
            # A long search found nothing: let other requests in.
            await asyncio.sleep(0)
    return runs


def _slice(chunks: Chunks, start: int, stop: int) -> Chunks:
    kept: Chunks = []
    for chunk in chunks:
        if start < len(chunk) and stop > 0:
            kept.append(memoryview(chunk)[max(start, 0) : stop])
        start -= len(chunk)
        stop -= len(chunk)
    return kept


def _first_bytes(chunks: Chunks) -> bytes:
    return b"".join(_slice(chunks, 0, _ENVELOPE_BYTES))


def _last_bytes(chunks: Chunks) -> bytes:
    size = sum(map(len, chunks))
    return b"".join(_slice(chunks, size - _ENVELOPE_BYTES, size))
