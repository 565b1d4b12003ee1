"""Bounds the requests and the bytes that the server holds, and the wait."""

from tokmap.server.failure import Rejected
from tokmap.server.settings import Settings
from tokmap.server.workers.pool import Pool

# A request with a longer body is large.
LARGE_BYTES = 256 << 10
# The rest of the queue is kept for small requests.
_LARGE_SHARE = 0.75
# Refusing an inline request costs nearly as much as answering it, so their line may be this much longer.
_INLINE_SHARE = 8


class Admission:
    def __init__(self, settings: Settings, pool: Pool) -> None:
        self._pool = pool
        self._settings = settings
        # Requests that wait for a worker, or have one.
        self.requests = 0
        # Bodies being received, queued or worked on, and replies being sent.
        self.bytes = 0

    def check(self, size: int, held: int = 0) -> None:
        """Refuses a request of `size` bytes, `held` of them already counted, unless there is room."""
        share = _LARGE_SHARE if size > LARGE_BYTES else 1
        self._check_count(self.requests, share)
        if self._pool.expected_wait(large=size > LARGE_BYTES) > self._settings.max_queue_wait:
            raise Rejected(429, "The server is overloaded: the wait would be too long", "queue_wait")
        others = self.bytes - held
        if others and others + size > self._settings.max_queue_bytes * share:
            raise Rejected(429, "The server is overloaded: too many bytes are queued", "queue_bytes")

    def check_inline(self, waiting: int) -> None:
        self._check_count(waiting, _INLINE_SHARE)

    def _check_count(self, requests: int, share: float) -> None:
        if requests >= self._settings.max_queue_requests * share:
            raise Rejected(429, "The server is overloaded: too many requests are queued", "queue_requests")
