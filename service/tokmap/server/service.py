"""The running service, whatever speaks HTTP before it: its dispatcher, clock, probes and reloads."""

import asyncio
import gc
import os
from collections.abc import Callable

from tokmap import _kernels
from tokmap.server import allocator
from tokmap.server.api.call import Reply
from tokmap.server.config.configuration import Configuration, Flags
from tokmap.server.dispatch.dispatcher import Dispatcher
from tokmap.server.failure import Failure
from tokmap.server.metrics import processes
from tokmap.server.metrics.tally import Tally
from tokmap.server.models.snapshot import Snapshot
from tokmap.server.reload.reloader import Reloader
from tokmap.server.workers.zygote import Zygote

_TICK_SECONDS = 0.1
_TICKS_PER_RELEASE = 20
# With no worker for this long, a restart of the whole server is the cure.
_TICKS_TO_UNHEALTHY = 100
_OK = b'{"status":"ok"}'
_METRICS = b"text/plain; version=0.0.4; charset=utf-8"


class Helpers:
    """The other processes that answer connections. Here, there are none."""

    def pids(self) -> list[int]:
        return []

    async def gather_counts(self) -> None:
        pass

    def recall(self) -> None:
        pass


class Service:
    def __init__(self, flags: Flags, configuration: Configuration, zygote: Zygote) -> None:
        self.zygote = zygote
        self.tally = Tally()
        self.dispatcher = Dispatcher(zygote, self.tally)
        self.reloader = Reloader(flags, configuration, self.tally, lambda: zygote.snapshot, self._swap)
        self.helpers = Helpers()
        self.on_tick: Callable[[int], None] = lambda _: None
        self.startup_seconds = 0.0
        # Shutting down: first `/ready` fails, then new requests are refused until `active` is zero.
        self.draining = False
        self.refusing = False
        self.active = 0
        self._ticks_without_worker = 0
        self._cpu_seconds = 0.0
        self._tasks = [asyncio.create_task(self._tick()), asyncio.create_task(self.reloader.run())]

    async def wait_for_workers(self) -> None:
        try:
            await asyncio.wait_for(self.dispatcher.pool.started.wait(), 60)
        except TimeoutError:
            raise OSError("the workers did not start") from None

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        self.dispatcher.pool.close()
        self.zygote.close()

    def health(self) -> Reply:
        if self._ticks_without_worker > _TICKS_TO_UNHEALTHY:
            raise Failure(503, "No worker can be started")
        return Reply(_OK)

    def ready(self) -> Reply:
        if self.draining:
            raise Failure(503, "The server is shutting down")
        # Workers are briefly absent in a reload, and their jobs wait.
        if self._ticks_without_worker > 3:
            raise Failure(503, "No worker is running")
        return Reply(_OK)

    async def metrics(self) -> Reply:
        from tokmap.server.metrics import exposition

        await self.helpers.gather_counts()
        snapshot, pool = self.zygote.snapshot, self.dispatcher.pool
        self.tally.count_own_words(snapshot.models)
        hits, misses = _kernels.passage_stats()
        self.tally.events |= {("passage_cache_hits",): hits, ("passage_cache_misses",): misses}
        gauges = {
            "startup_seconds": self.startup_seconds,
            "queue_depth": self.dispatcher.waiting(),
            "queue_bytes": self.dispatcher.ledger.held,
            "workers": pool.alive(),
            "workers_busy": pool.busy(),
            "lanes": len(self.helpers.pids()),
            "max_memory_bytes": snapshot.settings.max_memory,
            "last_reload_successful": self.reloader.was_successful,
        }
        usage = processes.usage([os.getpid(), *self.zygote.pids, *pool.pids(), *self.helpers.pids()])
        # The time of a process that has ended is missing until its parent has collected it.
        self._cpu_seconds = max(self._cpu_seconds, usage.cpu_seconds)
        usage = usage._replace(cpu_seconds=self._cpu_seconds)
        return Reply(exposition.render(self.tally, gauges, snapshot.models, usage), content_type=_METRICS)

    async def _tick(self) -> None:
        loop, pool, count = asyncio.get_running_loop(), self.dispatcher.pool, 0
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            count += 1
            self._ticks_without_worker = 0 if pool.alive() else self._ticks_without_worker + 1
            try:
                self.zygote.snapshot.guard.check_all()
                pool.tick()
                self.on_tick(count)
            except Exception as error:
                # The deadlines and timeouts must go on.
                loop.call_exception_handler({"message": "Unexpected error in the clock", "exception": error})
            if count % _TICKS_PER_RELEASE == 0 and not self.active:
                allocator.release_free()

    def _swap(self, made: list[Snapshot]) -> None:
        names = {model.name for model in self.zygote.snapshot.models}
        self.tally.count_own_words(self.zygote.snapshot.models)
        self.zygote.snapshot = made.pop()
        self.tally.forget(names - {model.name for model in self.zygote.snapshot.models})
        # Replaced files must be unmapped before the fork, or the new workers would inherit them.
        gc.unfreeze()
        gc.collect()
        allocator.release_free()
        self.zygote.renew()
        self.helpers.recall()
        self.dispatcher.pool.renew()
