"""Spreads a large batch over the workers, without the front process parsing it.

A body is usually `{options, "texts": [item, item, ...], options}`. The front finds the array's two ends, and
cuts between them where the bytes look like the gap between two items. That is a guess, which the workers
confirm: if every piece parses as a list, the cuts were right. If not, or with pairs or padding, a worker
parses the body and cuts it. A batch with an error in it is finally run in one piece, so that the message is
the usual one, and so is a batch whose reply is too long to hold.
"""

import asyncio
import re
from dataclasses import dataclass
from time import monotonic

from tokmap.engines.requests.errors import Failure
from tokmap.server.api import limits
from tokmap.server.api.call import Headers, Operation, Reply
from tokmap.server.api.native import pieces
from tokmap.server.api.routes import TASKS
from tokmap.server.config.settings import Settings
from tokmap.server.failure import Overdue
from tokmap.server.workers.jobs import Answer, Work
from tokmap.server.workers.ledger import Hold, Ledger
from tokmap.server.workers.pool import Pool
from tokmap.server.workers.wire import Chunks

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
    reply_start: bytes = b'{"results":['


_TEXT_GAP = re.compile(rb'"(?<=[^\\]")\s*+(,)\s*+"')
KINDS = {
    "/encode/batch": _Kind("texts", _TEXT_GAP, pieces.encode_piece, pieces.plan_encode),
    "/count/batch": _Kind("texts", _TEXT_GAP, pieces.count_piece, reply_start=b'{"counts":['),
    "/decode/batch": _Kind("ids", re.compile(rb"\]\s*+(,)"), pieces.decode_piece),
}


class FanOut:
    def __init__(self, settings: Settings, pool: Pool, ledger: Ledger, work: Work) -> None:
        self._settings, self._pool, self._ledger = settings, pool, ledger
        self._work, self._body, self._kind = work, work.body, KINDS[work.route.path]
        self._ends_at = 0.0
        # The bytes of plans and of pieces' replies.
        self._held = Hold(ledger.pieces)
        self._too_long = False

    async def answer(self) -> Answer:
        with self._held:
            if (parts := await self._guess()) and (answer := await self._run_all(parts)):
                return answer
            self._held.resize(0)
            if self._kind.plan and not self._too_long:
                plan = await self._run_part(self._kind.plan, self._body)
                if plan and (answer := await self._run_all((await _cut(plan.chunks, _PIECE_END, 0))[:-1])):
                    return answer
                del plan
        return await self._run(self._work.route.path, self._body)

    async def _guess(self) -> list[Chunks]:
        size = self._work.size
        head = _HEAD.match(b"".join(_slice(self._body, 0, _ENVELOPE_BYTES)))
        tail = _TAIL.search(b"".join(_slice(self._body, size - _ENVELOPE_BYTES, size)))
        if not head or not tail or head[1].decode() != self._kind.field:
            return []
        items = _slice(self._body, head.end(), size - len(tail[0]))
        runs = await _cut(items, self._kind.gap, pieces.piece_size(size, self._settings.workers))
        opening = b"[%b%b,[" % (head[0], tail[0])
        return [[opening, *run, b"],null"] for run in runs]

    async def _run_all(self, parts: list[Chunks], width: int | None = None) -> Answer | None:
        """The joined results, or None if a piece was refused or they pass a limit together."""
        closing = b",null]" if width is None else b",%d]" % width
        waiting = list(enumerate(parts))[::-1]
        answers: dict[int, Answer] = {}
        items = detailed = 0
        settings = self._settings

        async def feed() -> None:
            nonlocal items, detailed
            while waiting:
                index, part = waiting.pop()
                self._pool.promised -= 1
                answer = await self._run_part(self._kind.piece, [*part, closing])
                if answer:
                    items += answer.reply.items
                    detailed += answer.reply.detailed
                within_limits = items <= settings.max_batch_size and detailed <= settings.max_detailed_tokens
                if answer and answer.reply.items and within_limits:
                    answers[index] = answer
                else:
                    give_up()

        def give_up() -> None:
            self._pool.promised -= len(waiting)
            waiting.clear()

        self._pool.promised += len(waiting)
        # One more than there are workers, so that a piece is ready when a worker finishes.
        feeders = [asyncio.create_task(feed()) for _ in range(settings.workers + 1)]
        try:
            await asyncio.gather(*feeders)
        finally:
            give_up()
            for feeder in feeders:
                feeder.cancel()

        # A reload between two pieces would mix two tokenizers.
        if len(answers) < len(parts) or len({answer.version for answer in answers.values()}) != 1:
            return None
        ordered = [answers[index] for index in range(len(parts))]
        if any(ordered[0].chunks):
            return _join(self._kind.reply_start, ordered)
        # The pieces only measured themselves, since they are to be padded to the longest of all.
        width = max(answer.reply.longest for answer in ordered)
        limits.check_padding(settings, items, width)
        padded = await self._run_all(parts, width)
        return padded if padded and padded.version == ordered[0].version else None

    async def _run_part(self, operation: Operation, body: Chunks) -> Answer | None:
        """None if it failed, or if the reply must go out as it is made, which only a whole batch's can."""
        try:
            answer = await self._run(operation.__name__, body)
        except Failure as failure:
            if failure.status != 413:
                raise
            return None
        if answer.rest:
            answer.rest.close()
        self._held.resize(self._held.size + answer.size)
        self._too_long |= bool(answer.rest) or self._ledger.is_full()
        return answer if answer.reply.status == 200 and not self._too_long else None

    async def _run(self, task: str, body: Chunks) -> Answer:
        """The request waits in line once, and has one deadline for all its jobs after the first."""
        if self._ends_at and monotonic() > self._ends_at:
            raise Overdue(self._settings.deadline)
        step = Work(TASKS[task], Headers(tenant=self._work.headers.tenant), body, sum(map(len, body)))
        try:
            answer = await self._pool.run(step, large=True, first=bool(self._ends_at))
        finally:
            self._work.started = self._work.started or step.started
        self._ends_at = self._ends_at or monotonic() + self._settings.deadline
        return answer


def _join(start: bytes, answers: list[Answer]) -> Answer:
    chunks: Chunks = [start]
    for answer in answers:
        chunks += [*answer.chunks, b","]
    chunks[-1] = b"]}"
    tokens = sum(answer.reply.tokens for answer in answers)
    reply = Reply(b"", tokens, model=answers[0].reply.model)
    return Answer(reply, chunks, sum(map(len, chunks)), None, answers[0].version)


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
