"""One request's running estimate of its cost, and what it may cost in the process where it runs."""

import math
from typing import Protocol

import msgspec

from tokmap.runtime.costs import rates
from tokmap.runtime.costs.worst_case import FIXED_SCRATCH, Costs

# An id in the kernels' buffer, in its array, and in a cut of that.
_ID_BYTES = 12
_LEAST_REPLY = 2 << 10
# A reply's parts, and then the whole.
_COPIES_OF_REPLY = 2


class Allowance(msgspec.Struct, frozen=True):
    """What a request may cost where it is running: at worst, by its operation's estimate."""

    seconds: float = math.inf
    memory: float = math.inf
    reply: float = math.inf
    # Of the seconds, how many a step that meters itself may really spend.
    metered: float = math.inf
    # Whether this process accepts connections, so that no deadline could stop the operation.
    accepting: bool = False


class Exceeded(BaseException):
    """The request must start again where it is allowed more. No error, so no `except Exception` takes it."""


class _Pipeline(Protocol):
    @property
    def costs(self) -> Costs: ...


class Estimate(msgspec.Struct, kw_only=True, eq=False, gc=False):
    """Before each step whose cost depends on the request, add what that step can cost at worst."""

    allowance: Allowance = Allowance()
    seconds: float = 0.0
    memory: float = float(FIXED_SCRATCH)
    reply: float = float(_LEAST_REPLY)
    # Whether the steps so far gave a chat to an engine.
    has_chat: bool = False

    def expect(self, seconds: float = 0, memory: float = 0, reply: float = 0) -> None:
        """Adds to the estimate, and leaves if this is no place for it. `memory` is besides the reply."""
        self.seconds = seconds = self.seconds + seconds
        self.memory = memory = self.memory + memory + _COPIES_OF_REPLY * reply
        self.reply = reply = self.reply + reply
        most = self.allowance
        if seconds > most.seconds or memory > most.memory or reply > most.reply:
            raise Exceeded

    def expect_each(self, count: int, rate: rates.Rate, reply: int = 0) -> None:
        """For `count` units of work, each of which adds `reply` bytes to the reply."""
        self.expect(count * rate.seconds, count * rate.memory, count * reply)

    def expect_json(self, size: int) -> None:
        self.expect(size * rates.JSON_BYTE.seconds, size * rates.JSON_BYTE.memory)

    def expect_encoding(self, compiled: _Pipeline, size: int, offsets: bool = False) -> None:
        """For `size` bytes of UTF-8 to become ids, and those a JSON list."""
        nanoseconds, scratch, scratch_with_offsets, ids = compiled.costs
        if nanoseconds == math.inf:
            # It has no bound, and is left to the deadline.
            self.require_worker()
            nanoseconds = 0
        tokens = size * ids
        if offsets:
            self.expect(size * nanoseconds * 2e-9, size * scratch_with_offsets, tokens * rates.TEXT_JSON)
        self.expect(size * nanoseconds * 1e-9, size * scratch + tokens * _ID_BYTES, tokens * rates.ID_JSON)

    def seconds_left(self) -> float:
        """For a step that meters itself, and raises Exceeded when it has run out. May be infinite."""
        return min(self.allowance.seconds - self.seconds, self.allowance.metered)

    def memory_left(self) -> float:
        return self.allowance.memory - self.memory

    def require_worker(self) -> None:
        """For a step whose time has no bound: only a worker can be stopped at the deadline."""
        if self.allowance.accepting:
            raise Exceeded
