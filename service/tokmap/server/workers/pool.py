"""Hands jobs to the workers from the event loop, each with its share of the memory."""

import asyncio
import logging
from time import monotonic

import msgspec

from tokmap.engines.requests.errors import Failure
from tokmap.server.failure import Overdue, Overloaded, Rejected
from tokmap.server.metrics.tally import Tally
from tokmap.server.models.served import Served
from tokmap.server.workers import wire
from tokmap.server.workers.channel import Channel, Stream
from tokmap.server.workers.crew import Crew
from tokmap.server.workers.jobs import Answer, Job, Line, Work
from tokmap.server.workers.ledger import Hold, Ledger
from tokmap.server.workers.wire import Outcome
from tokmap.server.workers.zygote import Zygote

log = logging.getLogger("tokmap")

# A small job that has run this long is treated as a large one.
_SLOW_SECONDS = 0.1
# A job that ran for less could have been a deputy's.
_SHORT_SECONDS = 0.025
_REST_SECONDS = 0.5


class Pool:
    """Jobs run oldest first. When slow ones hold every worker, one spare worker takes the small ones.

    A small job whose estimate is too high, or that runs out of memory, starts again as a large one, with a
    fair share of the memory. If it runs out of that too, it waits to have all that there is.
    """

    def __init__(self, served: Served, zygote: Zygote, ledger: Ledger, tally: Tally) -> None:
        self._settings = served.settings
        self._held_reply = served.snapshot.shares.held_reply
        self._ledger = ledger
        self._tally = tally
        self._loop = asyncio.get_running_loop()
        self._crew = Crew(served, zygote, self._on_report, self._on_close)
        self._idle: list[Channel] = []
        self._running: dict[Channel, Job] = {}
        self._streaming: set[int] = set()
        self._small, self._large = Line(), Line()
        # A retry waits for a new worker: whatever killed one of the old may be killing the rest.
        self._retries = Line()
        # Pieces of batches that are yet to join the line of large jobs.
        self.promised = 0
        self.short_job_seconds = 0.0
        self.started = asyncio.Event()
        self._crew.replenish()

    def alive(self) -> int:
        return len(self._idle) + len(self._running)

    def busy(self) -> int:
        return len(self._running)

    def pids(self) -> list[int]:
        return [*(channel.pid for channel in self._crew.channels if channel.pid), *self._streaming]

    def waiting(self) -> int:
        return len(self._small) + len(self._large) + len(self._retries)

    def expected_wait(self, *, large: bool) -> float:
        line = self._large if large else self._small
        return (len(line) + large * self.promised) * line.job_seconds / self._settings.workers

    async def run(self, work: Work, *, large: bool, first: bool = False) -> Answer:
        """Cancelling drops the job if it is still waiting. `first` is for a request that has had its wait."""
        holds, answer = (Hold(self._ledger.grants), Hold(self._ledger.replies)), self._loop.create_future()
        job = Job(work, large, answer, monotonic(), *holds)
        (self._large if large else self._small).put(job, first=first)
        self.dispatch()
        try:
            return await job.answer
        except asyncio.CancelledError:
            for line in self._small, self._large, self._retries:
                line.pop(job, None)
            job.work = msgspec.structs.replace(work, body=[])
            # The answer may have come in the same turn.
            if not answer.cancelled() and not answer.exception() and (rest := answer.result().rest):
                rest.close()
            raise

    def tick(self) -> None:
        """Enforces the deadline. One timer for all jobs costs less than one for each."""
        deadline = self._settings.deadline
        overdue = monotonic() - deadline
        for channel, job in list(self._running.items()):
            if job.since < overdue:
                log.warning("Stopping worker %d: %s passed its deadline", channel.pid, job.work.route.path)
                self._tally.count("worker_restarts", "deadline")
                self._remove(channel)
                channel.kill()
                job.fail(Overdue(deadline))
        for line in self._small, self._large, self._retries:
            while line and line.first().since < overdue:
                line.take().fail(Rejected(503, f"No worker was free for {deadline:g} s", "queue_timeout"))
        self._crew.tick()
        self.dispatch()

    def renew(self) -> None:
        """No worker of an older snapshot gets another job."""
        self._crew.wanted = self._settings.workers
        self._replace(list(self._idle))

    def refresh_idle(self) -> None:
        """A new worker holds next to nothing, where one that has worked holds its caches."""
        rested = monotonic() - _REST_SECONDS
        self._replace([channel for channel in self._idle if channel.worked_at < rested])

    def _replace(self, idle: list[Channel]) -> None:
        for channel in idle:
            self._remove(channel)
            channel.close()
        self._crew.replenish()

    def close(self) -> None:
        self._crew.close()

    def dispatch(self) -> None:
        while (self._small or self._large) and (line := self._next_line()):
            if not self._idle:
                if len(self._running) == self._crew.wanted == self._settings.workers:
                    self._crew.wanted += 1
                    self._crew.replenish()
                return
            # The worker that ran last has the warmest caches.
            self._assign(self._idle.pop(), line)

    def _next_line(self) -> Line | None:
        small = self._small if self._small and self._ledger.has_room_for_reply(large=False) else None
        free = self._settings.workers - len(self._running)
        if free > 0:
            large = self._large if self._large and self._can_start(self._large.first()) else None
            if small and large:
                return small if small.first().since <= large.first().since else large
            return small or large
        if free == 0 and small:
            slow = monotonic() - _SLOW_SECONDS
            if all(job.large or job.since < slow for job in self._running.values()):
                return small
        return None

    def _can_start(self, job: Job) -> bool:
        if job.greedy and any(running.large for running in self._running.values()):
            return False
        ledger = self._ledger
        return ledger.has_room_for_reply(large=True) and ledger.usual_grant() >= ledger.least_grant

    def _assign(self, channel: Channel, line: Line) -> None:
        job = line.take()
        work, ledger = job.work, self._ledger
        if job.large:
            grant = ledger.largest_grant() if job.greedy else ledger.usual_grant()
            job.grant.resize(max(grant, ledger.least_grant))
        channel.send(wire.Order(work.route.path, work.headers, job.grant.size), work.body, work.size)
        self._running[channel], now = job, monotonic()
        self._tally.count_wait(now - job.since)
        job.since = channel.worked_at = now
        work.started = work.started or now

    def _on_report(self, channel: Channel, report: wire.Report, chunks: wire.Chunks) -> None:
        if channel not in self._crew.channels:
            return
        if report.outcome is Outcome.PART:
            self._on_part(channel, report, chunks)
            return
        job = self._running.pop(channel, None)
        if job is None:
            channel.pid = report.pid
            self._crew.on_started()
        else:
            self._finish(job, channel, report, chunks)
        if not self._crew.is_current(channel):
            self._remove(channel)
            channel.close()
        elif job is None and self._retries:
            self._assign(channel, self._retries)
        else:
            self._idle.append(channel)
        self.dispatch()
        if job is None and self.alive() >= self._settings.workers:
            self.started.set()

    def _finish(self, job: Job, channel: Channel, report: wire.Report, chunks: wire.Chunks) -> None:
        grant, parts = job.grant.size, self._release(job)
        self._tally.count_words(report.reply.model, *report.cache_counts)
        if job.answer.done():
            return
        if report.outcome is Outcome.DONE:
            (self._large if job.large else self._small).record(report.seconds)
            self.short_job_seconds += report.seconds * (report.seconds < _SHORT_SECONDS)
            body = parts + chunks if report.reply.status == 200 else chunks
            job.answer.set_result(Answer(report.reply, body, sum(map(len, body)), None, channel.version))
        elif not job.greedy:
            job.greedy, job.large, job.since = job.large, True, monotonic()
            self._large.put(job, first=job.greedy)
        elif grant < 0.9 * self._ledger.largest_grant_beside(job.work.size):
            job.fail(Overloaded("other requests hold its memory", "queue_bytes"))
        else:
            message = f"The request needs more than the {grant >> 20} MiB that one may use (--max-memory)"
            job.fail(Failure(413, message))

    def _on_part(self, channel: Channel, report: wire.Report, chunks: wire.Chunks) -> None:
        job = self._running[channel]
        job.parts = job.parts + chunks
        job.parts_held.resize(job.parts_held.size + sum(map(len, chunks)))
        if job.parts_held.size < self._held_reply:
            return
        # From here on the client sets the pace, so another worker takes this one's place.
        kept, parts = min(job.grant.size, report.memory), job.parts
        self._remove(channel)
        job.grant.resize(kept)
        self._streaming.add(channel.pid)

        def on_close() -> None:
            job.grant.resize(0)
            self._streaming.discard(channel.pid)
            self.dispatch()

        rest = Stream(channel, on_close)
        if job.answer.done():
            rest.close()
        else:
            job.answer.set_result(Answer(report.reply, parts, sum(map(len, parts)), rest, channel.version))
        self._crew.replenish()

    def _release(self, job: Job) -> wire.Chunks:
        with job.grant, job.parts_held:
            parts, job.parts = job.parts, []
        return parts

    def _on_close(self, channel: Channel) -> None:
        if channel not in self._crew.channels:
            return
        if not channel.pid:
            # It never started. The next tick tries again, so that a failing fork does not spin.
            self._crew.channels.remove(channel)
            return
        log.warning("Worker %d died; starting another", channel.pid)
        self._tally.count("worker_restarts", "died")
        job = self._remove(channel)
        if job and job.retried:
            job.fail(Failure(502, "The worker died twice on this request, perhaps for lack of memory"))
        elif job and not job.answer.done():
            job.retried, job.since = True, monotonic()
            # No new worker follows one of an older snapshot.
            line = (
                self._retries if self._crew.is_current(channel) else self._large if job.large else self._small
            )
            line.put(job)
        self._crew.replenish()
        self.dispatch()

    def _remove(self, channel: Channel) -> Job | None:
        self._crew.channels.remove(channel)
        if channel in self._idle:
            self._idle.remove(channel)
        if job := self._running.pop(channel, None):
            self._release(job)
        return job
