"""Runs a request's operation in the front process if it is quick, and otherwise queues it for a worker.

When the queue or the memory is full, the request is refused.
"""

from tokmap.runtime.costs.estimate import Exceeded
from tokmap.server.api.call import Route
from tokmap.server.dispatch import fan_out
from tokmap.server.dispatch.inline import Inline
from tokmap.server.failure import Overloaded
from tokmap.server.metrics.tally import Tally
from tokmap.server.models.served import Served
from tokmap.server.workers.jobs import Answer, Work, whole
from tokmap.server.workers.ledger import LARGE_SHARE, Ledger
from tokmap.server.workers.pool import Pool
from tokmap.server.workers.zygote import Zygote

# A request with a longer body is large before any estimate says so.
LARGE_BYTES = 256 << 10
# Only a shorter one waits in the front's line: it costs the front less to answer than to pass on. Refusing it
# costs nearly as much, so that line may be this much longer than the pool's.
_LINE_BYTES, INLINE_SHARE = 6 << 10, 8


class Dispatcher:
    def __init__(self, served: Served, zygote: Zygote, tally: Tally) -> None:
        self._settings = settings = served.settings
        self.ledger = Ledger(served.snapshot)
        self.pool = Pool(served, zygote, self.ledger, tally)
        self._inline = Inline(served)
        self.inline_below = min(settings.inline_below, settings.max_body_bytes + 1)
        # Requests that wait for a worker, or have one.
        self._pooled = 0

    def waiting(self) -> int:
        return self.pool.waiting() + len(self._inline.waiting)

    def admit(self, route: Route, size: int, counted: int) -> None:
        """Refuses a body for the pool unless there is room. Of its bytes, `counted` are in the ledger."""
        large = size > LARGE_BYTES
        wait = self.pool.expected_wait(large=large or _fans_out(route, size))
        self._check_line(self._pooled, LARGE_SHARE if large else 1, wait)
        if not self.ledger.admits(size, counted, large):
            raise Overloaded("too many bytes are queued", "queue_bytes")

    async def answer(self, work: Work) -> Answer:
        """Here and now if it is quick, else after a wait in the front's line or in the pool's."""
        route, size, inline = work.route, work.size, self._inline
        if size < self.inline_below and self.ledger.replies.total < self._settings.max_queue_bytes:
            try:
                reply = inline.run_now(work)
            except Exceeded:
                reply = None
            else:
                if not reply and size < _LINE_BYTES:
                    self._check_line(len(inline.waiting), INLINE_SHARE, inline.expected_wait())
                    reply = await inline.run_later(work)
            if reply:
                return whole(reply)
        self.admit(route, size, size)
        self._pooled += 1
        try:
            if _fans_out(route, size):
                return await fan_out.FanOut(self._settings, self.pool, self.ledger, work).answer()
            return await self.pool.run(work, large=size > LARGE_BYTES)
        finally:
            self._pooled -= 1

    def _check_line(self, requests: int, share: float, seconds: float) -> None:
        if requests >= self._settings.max_queue_requests * share:
            raise Overloaded("too many requests are queued", "queue_requests")
        if seconds > self._settings.max_queue_wait:
            raise Overloaded("the wait would be too long", "queue_wait")


def _fans_out(route: Route, size: int) -> bool:
    return size >= fan_out.FROM_BYTES and route.path in fan_out.KINDS
