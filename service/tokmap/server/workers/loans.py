"""The messages between the front process and a deputy about the connections that the deputy has borrowed.

A deputy only peeks at a request until the reply is ready, so whatever it has not answered is still in the
socket. Then it reads the request and sends the reply through a `_kernels.Receipt`, a piece of shared memory
in which the operating system itself notes how far each of those two steps got. So the front can finish the
work of a deputy that was killed at any instant, and neither loses a request nor answers one twice.
"""

import enum
import struct

import msgspec

from tokmap.server.metrics.tally import Tally
from tokmap.server.workers.worker import SMALL_REPLY_BYTES

MAX_BODY_BYTES = 1 << 20
# A connection on loan cannot be shed, so there is one at most for this many of the front's files.
FILES_PER_LOAN = 16
# From the front. Above zero, the number of a loan, whose descriptor comes with it. Otherwise a call for a
# report, and for that many connections back. The very first order brings the Receipt's file instead.
ORDER = struct.Struct("=q")
RECEIPT_BYTES = 2 * (SMALL_REPLY_BYTES + (64 << 10))


class Ending(enum.IntEnum):
    """Why a connection comes back."""

    RETURNED = 1
    # Its request is not one for a deputy, so its next ones may not be either.
    TOO_MUCH = 2
    CLOSE = 3


class Note(msgspec.Struct, array_like=True):
    """From a deputy. The message's body is what is unsent of a reply on the last of the `ended` loans."""

    pid: int
    ended: list[tuple[int, Ending]]
    # Only in a report.
    tally: Tally | None = None
    cpu_seconds: float = 0
