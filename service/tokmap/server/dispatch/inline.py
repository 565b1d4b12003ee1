"""Runs quick operations in the front process, a few for each turn of the event loop.

Short turns let health checks be answered and workers get jobs, however many small requests arrive together.
"""

import asyncio
from collections import deque
from time import monotonic

from tokmap.runtime.costs.estimate import Allowance, Exceeded
from tokmap.server.api.call import Call, Reply, run
from tokmap.server.models.served import Served
from tokmap.server.workers.jobs import Work

_FRONT = Allowance(seconds=0.02, memory=16 << 20, reply=1 << 20, metered=0.005, accepting=True)
_SECONDS_PER_TURN = 0.001
# The pace of the line is an average over about this many requests.
_PACE_REQUESTS = 32


class Inline:
    def __init__(self, served: Served) -> None:
        self._served = served
        self._loop = asyncio.get_running_loop()
        # Zero until this turn's first operation.
        self._turn_ends = 0.0
        self.waiting: deque[tuple[Work, asyncio.Future[Reply | None]]] = deque()
        # The time from one request of the line to the next, which covers all else that this process does.
        self._pace = 0.0
        self._moved_at = 0.0

    def expected_wait(self) -> float:
        return len(self.waiting) * self._pace

    def run_now(self, work: Work) -> Reply | None:
        """None if this turn has no time left. Raises Exceeded."""
        if not self._turn_ends:
            self._turn_ends = monotonic() + _SECONDS_PER_TURN
            self._loop.call_soon(self._next_turn)
        elif monotonic() > self._turn_ends:
            return None
        snapshot = self._served.snapshot
        call = Call(b"".join(work.body), work.headers, snapshot.settings, snapshot.models, allowance=_FRONT)
        return run(work.route, call)

    def run_later(self, work: Work) -> asyncio.Future[Reply | None]:
        """A result of None means that it needs a worker after all. Cancelling drops it."""
        reply = self._loop.create_future()
        if not self.waiting:
            self._moved_at = monotonic()
        self.waiting.append((work, reply))
        if not self._turn_ends:
            self._next_turn()
        return reply

    def _next_turn(self) -> None:
        self._turn_ends = 0
        while self.waiting:
            work, future = self.waiting[0]
            if not future.cancelled():
                try:
                    if not (reply := self.run_now(work)):
                        return
                    work.started = monotonic()
                    future.set_result(reply)
                except Exceeded:
                    future.set_result(None)
            self.waiting.popleft()
            now = monotonic()
            self._pace += (now - self._moved_at - self._pace) / _PACE_REQUESTS
            self._moved_at = now
