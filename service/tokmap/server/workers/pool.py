"""Hands jobs to the workers from the event loop, and replaces workers that die or overrun."""

import asyncio
import logging
from collections import OrderedDict, deque
from dataclasses import dataclass, replace
from time import monotonic

from tokmap.server.failure import Failure, Overdue, Rejected
from tokmap.server.metrics import Metrics
from tokmap.server.settings import Settings
from tokmap.server.workers import wire
from tokmap.server.workers.channel import Answer, Channel
from tokmap.server.workers.zygote import Zygote

log = logging.getLogger("tokmap")

# A small job that has run this long is treated as a large one.
_SLOW_SECONDS = 0.1
_AVERAGED_JOBS = 32
# Behind a long queue a worker is sent this much work ahead, so that it need not wait for a busy front.
_BUNDLE_SECONDS = 0.025
_LONG_QUEUE = 16
# From this many waiting jobs for each worker, its next one is sent while it still runs the last.
_STEADY_QUEUE = 4


@dataclass(slots=True, eq=False)
class _Job:
    order: wire.Order
    chunks: wire.Chunks
    size: int
    large: bool
    answer: asyncio.Future[Answer]
    # When it began to wait, and later when it began to run.
    since: float
    retried: bool = False


class _Queue(OrderedDict[_Job, None]):
    # A moving average of the time that its jobs ran.
    job_seconds = 0.0


class Pool:
    """Jobs run oldest first. When slow ones hold every worker, one spare worker takes the small ones."""

    def __init__(self, settings: Settings, zygote: Zygote, metrics: Metrics) -> None:
        self._settings = settings
        self._zygote = zygote
        self._metrics = metrics
        self._loop = asyncio.get_running_loop()
        self._wanted = settings.workers
        self._channels: set[Channel] = set()
        self._connecting: set[asyncio.Task[object]] = set()
        self._idle: list[Channel] = []
        self._running: dict[Channel, _Job] = {}
        # Jobs already sent to a worker, behind its running one.
        self._following: dict[Channel, deque[_Job]] = {}
        self._small, self._large = _Queue(), _Queue()
        # A retry waits for a new worker: whatever killed one of the old may be killing the rest.
        self._retries = _Queue()
        self.started = asyncio.Event()
        metrics.workers.set_function(self.alive)
        metrics.busy_workers.set_function(lambda: len(self._running))
        self._replenish()

    def alive(self) -> int:
        return len(self._idle) + len(self._running)

    def waiting(self) -> int:
        sent = sum(not job.answer.done() for jobs in self._following.values() for job in jobs)
        return sent + len(self._small) + len(self._large) + len(self._retries)

    def has_free_worker(self) -> bool:
        return bool(self._idle) and len(self._running) < self._settings.workers

    def expected_wait(self, *, large: bool) -> float:
        queue = self._large if large else self._small
        return len(queue) * queue.job_seconds / self._settings.workers

    async def run(
        self, order: wire.Order, chunks: wire.Chunks, *, large: bool, first: bool = False
    ) -> Answer:
        """Cancelling drops the job if it is still waiting. `first` is for a request that has had its wait."""
        job = _Job(order, chunks, sum(map(len, chunks)), large, self._loop.create_future(), monotonic())
        queue = self._large if large else self._small
        queue[job] = None
        if first:
            queue.move_to_end(job, last=False)
        self._dispatch()
        try:
            return await job.answer
        except asyncio.CancelledError:
            queue.pop(job, None)
            self._retries.pop(job, None)
            job.chunks = []
            raise

    def tick(self) -> None:
        """Enforces the deadline. One timer for all jobs costs less than one for each."""
        deadline = self._settings.deadline
        overdue = monotonic() - deadline
        for channel, job in list(self._running.items()):
            if job.since < overdue:
                log.warning("Stopping worker %d: %s passed its deadline", channel.pid, job.order.task)
                self._remove(channel, "deadline")
                channel.kill()
                _fail(job, Overdue(deadline))
            elif job.since < monotonic() - _SLOW_SECONDS:
                self._recall(channel)
        for queue in self._small, self._large, self._retries:
            while queue and next(iter(queue)).since < overdue:
                message = f"No worker was free for {deadline:g} s"
                _fail(queue.popitem(last=False)[0], Rejected(503, message, "queue_timeout"))
        self._replenish()
        self._dispatch()

    def close(self) -> None:
        channels, self._channels, self._wanted = self._channels, set(), 0
        for channel in channels:
            if channel.pid:
                channel.close()

    def _dispatch(self) -> None:
        while queue := self._next_queue():
            if not self._idle:
                if len(self._running) == self._wanted == self._settings.workers:
                    self._wanted += 1
                    self._replenish()
                return
            # The worker that ran last has the warmest caches.
            self._assign(self._idle.pop(), queue)

    def _next_queue(self) -> _Queue | None:
        small, large = self._small, self._large
        free = self._settings.workers - len(self._running)
        if free > 0:
            if small and large:
                return small if next(iter(small)).since <= next(iter(large)).since else large
            return small or large
        if free == 0 and small:
            slow = monotonic() - _SLOW_SECONDS
            if all(job.large or job.since < slow for job in self._running.values()):
                return small
        return None

    def _assign(self, channel: Channel, queue: _Queue) -> None:
        self._send(channel, queue)
        self._start_next(channel)
        if queue is self._small:
            self._send_ahead(channel)

    def _send(self, channel: Channel, queue: _Queue) -> None:
        job = queue.popitem(last=False)[0]
        self._following[channel].append(job)
        channel.send(job.order, job.chunks, job.size)

    def _send_ahead(self, channel: Channel) -> None:
        small = self._small
        depth = len(small) // self._settings.workers
        if depth >= _STEADY_QUEUE and small.job_seconds:
            wanted = min(max(1, depth - _LONG_QUEUE), int(_BUNDLE_SECONDS / small.job_seconds))
            for _ in range(wanted - len(self._following[channel])):
                self._send(channel, small)

    def _start_next(self, channel: Channel) -> None:
        job = self._running[channel] = self._following[channel].popleft()
        now = monotonic()
        self._metrics.queue_wait.observe(now - job.since)
        job.since = now

    def _recall(self, channel: Channel) -> None:
        """Queues again the jobs behind a slow or dead one. Should that worker answer, no one listens."""
        following = self._following[channel]
        for index, job in reversed(list(enumerate(following))):
            if not job.answer.done():
                self._small[job] = None
                self._small.move_to_end(job, last=False)
                following[index] = replace(job, chunks=[], answer=self._loop.create_future())
                following[index].answer.cancel()

    def _on_report(self, channel: Channel, report: wire.Report, chunks: wire.Chunks) -> None:
        job = self._running.pop(channel, None)
        channel.pid = report.pid
        if self._following.setdefault(channel, deque()):
            self._start_next(channel)
            # A worker that is always fed never turns to the large jobs, nor stands down if it is the spare.
            if not self._large and len(self._running) <= self._settings.workers:
                self._send_ahead(channel)
        elif job is None and self._retries:
            self._assign(channel, self._retries)
        else:
            self._idle.append(channel)
        self._dispatch()
        if job is None:
            if self.alive() >= self._settings.workers:
                self.started.set()
            return
        queue = self._large if job.large else self._small
        queue.job_seconds += (report.seconds - queue.job_seconds) / _AVERAGED_JOBS
        self._metrics.count_cache(report.reply.model, report.cache_hits, report.cache_misses)
        if not job.answer.done():
            job.answer.set_result(Answer(report.reply, chunks))

    def _on_close(self, channel: Channel) -> None:
        if channel not in self._channels:
            return
        if not channel.pid:
            # It never started. The next tick tries again, so that a failing fork does not spin.
            self._channels.remove(channel)
            return
        log.warning("Worker %d died; starting another", channel.pid)
        job = self._remove(channel, "died")
        if job and job.retried:
            _fail(job, Failure(502, "The worker died twice on this request, perhaps for lack of memory"))
        elif job and not job.answer.done():
            job.retried, job.since = True, monotonic()
            self._retries[job] = None
        self._replenish()
        self._dispatch()

    def _remove(self, channel: Channel, reason: str) -> _Job | None:
        self._metrics.worker_restarts.labels(reason).inc()
        self._channels.remove(channel)
        self._recall(channel)
        del self._following[channel]
        if channel in self._idle:
            self._idle.remove(channel)
        return self._running.pop(channel, None)

    def _replenish(self) -> None:
        while len(self._channels) < self._wanted:
            try:
                self._start_worker()
            except OSError as error:
                log.error("Cannot start a worker: %s", error)
                return

    def _start_worker(self) -> None:
        socket = self._zygote.fork_worker()
        channel = Channel(self._on_report, self._on_close)
        self._channels.add(channel)
        task = self._loop.create_task(self._loop.create_unix_connection(lambda: channel, sock=socket))
        self._connecting.add(task)
        task.add_done_callback(self._connecting.discard)


def _fail(job: _Job, failure: Failure) -> None:
    if not job.answer.done():
        job.answer.set_exception(failure)
