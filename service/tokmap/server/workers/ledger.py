"""Counts the memory that requests use: bytes held in the front, and room granted to large jobs."""

from tokmap.server.models.snapshot import Snapshot

# Of the queue, what large requests may fill. The rest is kept for small ones.
LARGE_SHARE = 0.75
# No large job starts while the queue is this full and replies are among what fills it.
_STARTING_SHARE = 0.85


class Account:
    """The bytes held for one purpose. Only its holds change the total."""

    total = 0


class Hold:
    """Some bytes of an account, which are given back when its `with` block ends."""

    __slots__ = ("_account", "size")

    def __init__(self, account: Account) -> None:
        self._account, self.size = account, 0

    def resize(self, size: int) -> None:
        self._account.total += size - self.size
        self.size = size

    def __enter__(self) -> "Hold":
        return self

    def __exit__(self, _kind: object, _error: object, _traceback: object) -> None:
        self._account.total -= self.size
        self.size = 0


class Ledger:
    """The one owner of the memory in use. Take some with `Hold(ledger.bodies)`, and so on."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._queue_bytes = snapshot.settings.max_queue_bytes
        self._large_jobs = snapshot.shares.large_jobs
        self._fair_grant = self._large_jobs // snapshot.settings.workers
        self.least_grant = min(snapshot.shares.small_job, self._fair_grant)
        self.bodies = Account()
        self.replies = Account()
        # Replies to the pieces of batches that are still running.
        self.pieces = Account()
        self.grants = Account()

    @property
    def held(self) -> int:
        return self.bodies.total + self.replies.total + self.pieces.total

    def is_full(self) -> bool:
        """For large requests."""
        return self.held > self._queue_bytes * _STARTING_SHARE

    def is_full_of_replies(self) -> bool:
        return self.replies.total > self._queue_bytes * LARGE_SHARE

    def admits(self, size: int, counted: int, large: bool) -> bool:
        """Whether there is room for a body, of which some bytes are counted already. Alone, any fits."""
        others = self.held - counted
        if not large:
            return not others or others + size <= self._queue_bytes
        borrowed = max(self.grants.total - self._large_jobs, 0)
        return not others or others + borrowed + size <= self._queue_bytes * LARGE_SHARE

    def has_room_for_reply(self, large: bool) -> bool:
        return not self.replies.total or self.held < self._queue_bytes * (_STARTING_SHARE if large else 1)

    def usual_grant(self) -> int:
        return min(self._fair_grant, self._large_jobs - self.grants.total)

    def largest_grant(self) -> int:
        return self.largest_grant_beside(self.held) - self.grants.total

    def largest_grant_beside(self, held: int) -> int:
        return self._large_jobs + max(int(self._queue_bytes * LARGE_SHARE) - held, 0)
