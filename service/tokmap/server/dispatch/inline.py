"""Runs quick operations in the front process, a few for each turn of the event loop.

Short turns keep the probes quick and the workers fed, however many small requests arrive together.
"""

import asyncio
from collections import deque
from time import monotonic

from tokmap.server.api.call import Allowance, Call, Exceeded, Headers, Reply, Route, run
from tokmap.server.workers.zygote import Zygote

_FRONT = Allowance(seconds=0.02, memory=16 << 20, reply=1 << 20, metered=0.005, accepting=True)
_SECONDS_PER_TURN = 0.001
# The pace of the line is an average over about this many requests.
_PACE_REQUESTS = 32


class Inline:
    def __init__(self, zygote: Zygote) -> None:
        self._zygote = zygote
        self._loop = asyncio.get_running_loop()
        # Zero until this turn's first operation.
        self._turn_ends = 0.0
        self.waiting: deque[tuple[Route, Headers, bytes, asyncio.Future[Reply | None]]] = deque()
        # The time from one request of the line to the next, which covers all else that this process does.
        self._pace = 0.0
        self._moved_at = 0.0

    def expected_wait(self) -> float:
        return len(self.waiting) * self._pace

    def run_now(self, route: Route, headers: Headers, body: bytes) -> Reply | None:
        """None if this turn has no time left. Raises Exceeded."""
        if not self._turn_ends:
            self._turn_ends = monotonic() + _SECONDS_PER_TURN
            self._loop.call_soon(self._next_turn)
        elif monotonic() > self._turn_ends:
            return None
        snapshot = self._zygote.snapshot
        reply = run(
            route.operation, route.error, Call(body, headers, snapshot.settings, snapshot.models, _FRONT)
        )
        snapshot.guard.check(reply.model)
        return reply

    def run_later(self, route: Route, headers: Headers, body: bytes) -> asyncio.Future[Reply | None]:
        """A result of None means that it needs a worker after all. Cancelling drops it."""
        reply = self._loop.create_future()
        if not self.waiting:
            self._moved_at = monotonic()
        self.waiting.append((route, headers, body, reply))
        if not self._turn_ends:
            self._next_turn()
        return reply

    def _next_turn(self) -> None:
        self._turn_ends = 0
        while self.waiting:
            route, headers, body, future = self.waiting[0]
            if not future.cancelled():
                try:
                    if not (reply := self.run_now(route, headers, body)):
                        return
                    future.set_result(reply)
                except Exceeded:
                    future.set_result(None)
            self.waiting.popleft()
            now = monotonic()
            self._pace += (now - self._moved_at - self._pace) / _PACE_REQUESTS
            self._moved_at = now
