"""Takes a request's bytes to its operation, in this process or in the pool, if there is room."""

from time import monotonic

from tokmap.server.api.call import Headers, Route
from tokmap.server.dispatch import fan_out
from tokmap.server.dispatch.inline import Inline
from tokmap.server.failure import Rejected
from tokmap.server.metrics.tally import Tally
from tokmap.server.workers.jobs import Answer
from tokmap.server.workers.ledger import LARGE_SHARE, Ledger
from tokmap.server.workers.pool import Pool
from tokmap.server.workers.wire import Chunks, Order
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
    def __init__(self, zygote: Zygote, tally: Tally) -> None:
        self._settings = settings = zygote.snapshot.settings
        self.ledger = Ledger(zygote.snapshot)
        self.pool = Pool(zygote, self.ledger, tally)
        self.inline = Inline(zygote)
        self.inline_below = min(settings.inline_below, settings.max_body_bytes + 1)
        # Requests that wait for a worker, or have one.
        self._pooled = 0
        self._rests_until = 0.0

    def waiting(self) -> int:
        return self.pool.waiting() + len(self.inline.waiting)

    def may_be_inline(self, route: Route, size: int) -> bool:
        return (
            route.inline
            and size < self.inline_below
            and self.ledger.replies < self._settings.max_queue_bytes
            and (size < _WORTH_A_TRIP_BYTES or monotonic() > self._rests_until)
        )

    def admit(self, route: Route, size: int, counted: int) -> None:
        """Refuses a body for the pool unless there is room. Of its bytes, `counted` are in the ledger."""
        large = size > LARGE_BYTES
        try:
            self._check_count(self._pooled, LARGE_SHARE if large else 1)
            self._check_wait(self.pool.expected_wait(large=large or _fans_out(route, size)))
            if not self.ledger.admits(size, counted, large):
                raise Rejected(429, "The server is overloaded: too many bytes are queued", "queue_bytes")
        except Rejected:
            if route.inline and _WORTH_A_TRIP_BYTES <= size < self.inline_below:
                self._rests_until = monotonic() + _REST_SECONDS
            raise

    def place(self, route: Route, size: int, inline: bool) -> bool:
        """For a whole body, whether it waits for the front and not the pool. Refuses it if that line is full.

        `inline` if it could not be answered at once only for lack of time.
        """
        if inline and (size < _WORTH_A_TRIP_BYTES or self._front_is_quicker()):
            self._check_count(len(self.inline.waiting), INLINE_SHARE)
            self._check_wait(self.inline.expected_wait())
            return True
        self.admit(route, size, size)
        return False

    async def answer(self, route: Route, headers: Headers, body: Chunks, size: int, inline: bool) -> Answer:
        if self.place(route, size, inline):
            if reply := await self.inline.run_later(route, headers, b"".join(body)):
                return Answer(reply, [reply.body])
            self.admit(route, size, size)
        self._pooled += 1
        try:
            if _fans_out(route, size):
                return await fan_out.FanOut(self._settings, self.pool, self.ledger, route.path, body).answer()
            return await self.pool.run(Order(route.path, headers), body, large=size > LARGE_BYTES)
        finally:
            self._pooled -= 1

    def _front_is_quicker(self) -> bool:
        return not self.pool.has_free_worker() and self.inline.expected_wait() < _SHORT_LINE_SECONDS

    def _check_wait(self, seconds: float) -> None:
        if seconds > self._settings.max_queue_wait:
            raise Rejected(429, "The server is overloaded: the wait would be too long", "queue_wait")

    def _check_count(self, requests: int, share: float) -> None:
        if requests >= self._settings.max_queue_requests * share:
            raise Rejected(429, "The server is overloaded: too many requests are queued", "queue_requests")


def _fans_out(route: Route, size: int) -> bool:
    return size >= fan_out.FROM_BYTES and route.path in fan_out.KINDS
