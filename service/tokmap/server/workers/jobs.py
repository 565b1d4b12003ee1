"""A job for a worker, its answer, and the queues (lines) in which jobs wait."""

import asyncio
from collections import OrderedDict
from dataclasses import dataclass, field

import msgspec

from tokmap.engines.requests.errors import Failure
from tokmap.server.api.call import Headers, Reply, Route
from tokmap.server.workers import wire
from tokmap.server.workers.channel import Stream
from tokmap.server.workers.ledger import Hold

_AVERAGED_JOBS = 32
HeaderLines = tuple[tuple[bytes, bytes], ...]


class Work(msgspec.Struct, gc=False):
    """A request, or a step of one, that is ready to run."""

    route: Route
    headers: Headers
    body: wire.Chunks
    size: int
    # When it stopped waiting for its turn.
    started: float = 0


class Answer(msgspec.Struct):
    """A reply whose body is in `chunks` and, if it is too long to hold, then in `rest`."""

    reply: Reply
    chunks: wire.Chunks
    # Of the chunks together.
    size: int
    rest: Stream | None = None
    # The number of the snapshot that gave it.
    version: int = 0
    # Besides those that every reply has.
    headers: HeaderLines = ()


def whole(reply: Reply, headers: HeaderLines = ()) -> Answer:
    return Answer(reply, [reply.body], len(reply.body), None, 0, headers)


@dataclass(slots=True, eq=False)
class Job:
    work: Work
    large: bool
    answer: asyncio.Future[Answer]
    # When it began to wait, and later when it began to run.
    since: float
    # Of the ledger, from when it is sent to a worker until that worker has answered or is gone.
    grant: Hold
    parts_held: Hold
    # Whether a worker has died on it.
    retried: bool = False
    # Whether it has run out of memory, and is to have all that there is.
    greedy: bool = False
    parts: wire.Chunks = field(default_factory=list)

    def fail(self, failure: Failure) -> None:
        if not self.answer.done():
            self.answer.set_exception(failure)


class Line(OrderedDict[Job, None]):
    # A moving average of the time that its jobs ran.
    job_seconds = 0.0
    _averaged = 0

    def first(self) -> Job:
        return next(iter(self))

    def take(self) -> Job:
        return self.popitem(last=False)[0]

    def put(self, job: Job, *, first: bool = False) -> None:
        self[job] = None
        if first:
            self.move_to_end(job, last=False)

    def record(self, seconds: float) -> None:
        self._averaged = min(self._averaged + 1, _AVERAGED_JOBS)
        self.job_seconds += (seconds - self.job_seconds) / self._averaged
