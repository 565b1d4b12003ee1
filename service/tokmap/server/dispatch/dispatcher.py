"""Runs a request's operation in the front process if it is quick, and otherwise queues it for a worker.

When the queue or the memory is full, the request is refused.
"""

from time import monotonic

from tokmap.runtime.costs.estimate import Exceeded
from tokmap.server.api.call import Route
from tokmap.server.dispatch import fan_out
from tokmap.server.dispatch.inline import Inline
from tokmap.server.dispatch.work import Work
from tokmap.server.failure import Rejected
from tokmap.server.metrics.tally import Tally
from tokmap.server.models.served import Served
from tokmap.server.workers.jobs import Answer, whole
from tokmap.server.workers.ledger import LARGE_SHARE, Ledger
from tokmap.server.workers.pool import Pool
from tokmap.server.workers.wire import Order
from tokmap.server.workers.zygote import Zygote

# A request with a longer body is large before any estimate says so.
LARGE_BYTES = 256 << 10
# Refusing an inline request costs nearly as much as answering it, so their line may be this much longer.
INLINE_SHARE = 8
# A smaller request costs the front process less to answer than to pass on, however busy the front is.
_WORTH_A_TRIP_BYTES = 6 << 10
# A larger one joins only a short line in the front, which under overload is busy refusing.
_SHORT_LINE_SECONDS = 0.02
# While these are being refused the front takes none, and so has time for the probes.
_REST_SECONDS = 0.1


class Dispatcher:
    def __init__(self, served: Served, zygote: Zygote, tally: Tally) -> None:
        self._settings = settings = served.settings
        self.ledger = Ledger(served.snapshot)
        self.pool = Pool(served, zygote, self.ledger, tally)
        self._inline = Inline(served)
        self.inline_below = min(settings.inline_below, settings.max_body_bytes + 1)
        # Requests that wait for a worker, or have one.
        self._pooled = 0
        self._rests_until = 0.0

    def waiting(self) -> int:
        return self.pool.waiting() + len(self._inline.waiting)

    def admit(self, route: Route, size: int, counted: int) -> None:
        """Refuses a body for the pool unless there is room. Of its bytes, `counted` are in the ledger."""
        large = size > LARGE_BYTES
        try:
            self._check_count(self._pooled, LARGE_SHARE if large else 1)
            self._check_wait(self.pool.expected_wait(large=large or _fans_out(route, size)))
            if not self.ledger.admits(size, counted, large):
                raise Rejected(429, "The server is overloaded: too many bytes are queued", "queue_bytes")
        except Rejected:
            if _WORTH_A_TRIP_BYTES <= size < self.inline_below:
                self._rests_until = monotonic() + _REST_SECONDS
            raise

    async def answer(self, work: Work) -> Answer:
        """Here and now if it is quick, else after a wait in the front's line or in the pool's."""
        route, size = work.route, work.size
        if self._may_be_inline(size):
            try:
                reply = self._inline.run_now(work)
            except Exceeded:
                reply = None
            else:
                if not reply and (size < _WORTH_A_TRIP_BYTES or self._front_is_quicker()):
                    self._check_count(len(self._inline.waiting), INLINE_SHARE)
                    self._check_wait(self._inline.expected_wait())
                    reply = await self._inline.run_later(work)
            if reply:
                return whole(reply)
        self.admit(route, size, size)
        self._pooled += 1
        try:
            if _fans_out(route, size):
                return await fan_out.FanOut(self._settings, self.pool, self.ledger, work).answer()
            order = Order(route.path, work.headers)
            return await self.pool.run(order, work.body, work.start, large=size > LARGE_BYTES)
        finally:
            self._pooled -= 1

    def _may_be_inline(self, size: int) -> bool:
        return (
            size < self.inline_below
            and self.ledger.replies.total < self._settings.max_queue_bytes
            and (size < _WORTH_A_TRIP_BYTES or monotonic() > self._rests_until)
        )

    def _front_is_quicker(self) -> bool:
        return not self.pool.has_free_worker() and self._inline.expected_wait() < _SHORT_LINE_SECONDS

    def _check_wait(self, seconds: float) -> None:
        if seconds > self._settings.max_queue_wait:
            raise Rejected(429, "The server is overloaded: the wait would be too long", "queue_wait")

    def _check_count(self, requests: int, share: float) -> None:
        if requests >= self._settings.max_queue_requests * share:
            raise Rejected(429, "The server is overloaded: too many requests are queued", "queue_requests")


def _fans_out(route: Route, size: int) -> bool:
    return size >= fan_out.FROM_BYTES and route.path in fan_out.KINDS
