"""The running service, apart from HTTP: its dispatcher, its timer, its health checks and its metrics."""

import asyncio
import contextlib
import gc
import os
from collections.abc import Awaitable, Callable, Iterator, Sized
from typing import TYPE_CHECKING, Protocol

from tokmap import _kernels
from tokmap.engines.requests.errors import Failure
from tokmap.server import allocator, background
from tokmap.server.api.call import Headers, Reply
from tokmap.server.config import logs
from tokmap.server.dispatch.deputies import Deputies
from tokmap.server.dispatch.dispatcher import Dispatcher
from tokmap.server.metrics import processes
from tokmap.server.metrics.tally import Tally
from tokmap.server.models.served import Served
from tokmap.server.workers.zygote import Zygote

if TYPE_CHECKING:
    from tokmap.server.following.followers import Followers

_TICK_SECONDS = 0.1
_TICKS_PER_RELEASE = 20
# With no worker for this long, a restart of the whole server is the cure.
_TICKS_TO_UNHEALTHY = 100
_OK = b'{"status":"ok"}'
_METRICS = b"text/plain; version=0.0.4; charset=utf-8"


class _Exchange(Protocol):
    def forget(self) -> None: ...


class Service:
    def __init__(self, served: Served, zygote: Zygote) -> None:
        self.served, self._zygote, self.loop = served, zygote, asyncio.get_running_loop()
        self.tally = Tally()
        self.dispatcher = Dispatcher(served, zygote, self.tally)
        self.deputies = Deputies(served.settings, zygote, self.dispatcher, self.tally)
        # By path, what is answered from this process's state, and not by an operation.
        self.own_routes: dict[str, Callable[[Headers], Awaitable[Reply]]] = {
            "/health": self._health,
            "/ready": self._ready,
            "/metrics": self._metrics,
        }
        # Once a model has an engine's URL.
        self.followers: Followers | None = None
        self.exchanges: set[_Exchange] = set()
        # These three are set by whatever listens.
        self.connections: Sized = ()
        self.on_tick: Callable[[int], None] = lambda _: None
        self.startup_seconds = 0.0
        # Shutting down: first `/ready` fails, then new requests are refused until no exchange is left.
        self.draining = self.refusing = False
        self._ticks_without_worker = 0
        self._cpu_seconds = 0.0
        zygote.forget_requests = self._forget_requests
        self._tasks = [
            asyncio.create_task(self._tick()),
            asyncio.create_task(served.keep_current(self._replacing, self.tally.count)),
            asyncio.create_task(self._follow()),
        ]

    async def wait_for_workers(self) -> None:
        try:
            await asyncio.wait_for(self.dispatcher.pool.started.wait(), 60)
        except TimeoutError:
            raise OSError("the workers did not start") from None

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        if self.followers:
            self.followers.close()
        self.deputies.dismiss(for_good=True)
        self.dispatcher.pool.close()
        self._zygote.close()
        self.served.close()

    async def _health(self, _headers: Headers) -> Reply:
        if self._ticks_without_worker > _TICKS_TO_UNHEALTHY:
            raise Failure(503, "No worker can be started")
        return Reply(_OK)

    async def _ready(self, headers: Headers) -> Reply:
        if self.followers and headers.request_id == self.followers.mirror.request_id:
            self.followers.mirror.seen += 1
        self.served.snapshot.models.check_any()
        if self.draining:
            raise Failure(503, "The server is shutting down")
        # Workers are briefly absent in a reload, and their jobs wait.
        if self._ticks_without_worker > 3:
            raise Failure(503, "No worker is running")
        return Reply(_OK)

    async def _metrics(self, _headers: Headers) -> Reply:
        from tokmap.server.metrics import exposition

        await self.deputies.gather_counts()
        models, pool, deputies = self.served.snapshot.models, self.dispatcher.pool, self.deputies.pids()
        self.tally.count_own_words(models)
        hits, misses = _kernels.passage_stats()
        self.tally.events |= {
            ("passage_cache_hits",): hits,
            ("passage_cache_misses",): misses,
            ("log_lines_dropped",): logs.handler.dropped[0],
        }
        reloaded = not self.served.failures
        gauges = [
            ("startup_seconds", "Time from the start of the process to listening", self.startup_seconds),
            ("queue_depth", "Jobs waiting to run", self.dispatcher.waiting()),
            ("queue_bytes", "Bytes of requests and replies being held", self.dispatcher.ledger.held),
            ("workers", "Workers alive", pool.alive()),
            ("workers_busy", "Workers running a job", pool.busy()),
            ("lanes", "Deputies: processes that answer connections beside the front", len(deputies)),
            ("connections", "Clients' connections that are open", len(self.connections)),
            ("max_memory_bytes", "The memory that the server keeps within", self.served.settings.max_memory),
            ("last_reload_successful", "Whether the last reload took the config and every model", reloaded),
        ]
        usage = processes.usage([os.getpid(), *self._zygote.pids, *pool.pids(), *deputies])
        # The time of a process that has ended is missing until its parent has collected it.
        self._cpu_seconds = max(self._cpu_seconds, usage.cpu_seconds)
        usage = usage._replace(cpu_seconds=self._cpu_seconds)
        states = self.followers.states() if self.followers else {}
        return Reply(exposition.render(self.tally, gauges, models, usage, states), content_type=_METRICS)

    async def _follow(self) -> None:
        """Starts late, and imports the HTTP client on a thread, so that neither delays the first answers."""
        await self.dispatcher.pool.started.wait()
        await asyncio.sleep(_TICK_SECONDS)
        while not self.served.snapshot.settings.engine_keys():
            await asyncio.sleep(1)

        def load() -> "type[Followers]":
            with background.no_fork:
                from tokmap.server.following.followers import Followers

            return Followers

        self.followers = (await asyncio.wrap_future(background.start(load)))(
            self.served, self.dispatcher, self.tally
        )

    async def _tick(self) -> None:
        loop, pool, count = self.loop, self.dispatcher.pool, 0
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            count += 1
            self._ticks_without_worker = 0 if pool.alive() else self._ticks_without_worker + 1
            try:
                pool.tick()
                self.deputies.tick()
                self.on_tick(count)
            except Exception as error:
                # The deadlines and timeouts must go on.
                loop.call_exception_handler({"message": "Unexpected error in the clock", "exception": error})
            if count % _TICKS_PER_RELEASE == 0 and not self.exchanges:
                allocator.release_free()

    @contextlib.contextmanager
    def _replacing(self) -> Iterator[None]:
        names = {model.name for model in self.served.snapshot.models}
        self.tally.count_own_words(self.served.snapshot.models)
        yield
        if self.followers:
            self.followers.update()
        self.deputies.dismiss()
        self.tally.forget(names - {model.name for model in self.served.snapshot.models})
        # Replaced files must be unmapped before the fork, or the new workers would inherit them.
        gc.unfreeze()
        gc.collect()
        allocator.release_free()
        self._zygote.renew()
        self.dispatcher.pool.renew()

    def _forget_requests(self) -> None:
        for exchange in self.exchanges:
            exchange.forget()
