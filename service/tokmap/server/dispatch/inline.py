"""Runs quick operations in the front process, a few for each turn of the event loop.

Short turns keep the probes quick and the workers fed, however many small requests arrive together.
"""

import asyncio
from collections import deque
from time import perf_counter

from tokmap.server.api.call import Call, Exceeded, Reply, Route, run

_SECONDS_PER_TURN = 0.001


class Inline:
    """A result of None means that the operation needs a worker after all."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._spent = 0.0
        self._turn_end: asyncio.Handle | None = None
        self.waiting: deque[tuple[Route, Call, asyncio.Future[Reply | None]]] = deque()

    def has_time(self) -> bool:
        return self._spent < _SECONDS_PER_TURN

    def run_now(self, route: Route, call: Call) -> Reply | None:
        if self._turn_end is None:
            self._turn_end = self._loop.call_soon(self._next_turn)
        started = perf_counter()
        try:
            return run(route.operation, route.error, call)
        except Exceeded:
            return None
        finally:
            self._spent += perf_counter() - started

    def run_later(self, route: Route, call: Call) -> asyncio.Future[Reply | None]:
        """For when this turn has no time left. Cancelling drops the call."""
        reply = self._loop.create_future()
        self.waiting.append((route, call, reply))
        return reply

    def _next_turn(self) -> None:
        self._spent, self._turn_end = 0, None
        while self.waiting and self.has_time():
            route, call, reply = self.waiting.popleft()
            if not reply.cancelled():
                reply.set_result(self.run_now(route, call))
