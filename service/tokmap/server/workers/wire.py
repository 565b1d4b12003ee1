"""How a message between the front and a forked process is framed: two lengths, a MessagePack head, a body."""

import enum
import struct

import msgspec

from tokmap.server.api.call import Headers, Reply

LENGTHS = struct.Struct("=QQ")

# The front never joins a large body: it passes on the chunks in which it arrived.
Chunks = list[bytes | memoryview]


class Order(msgspec.Struct, array_like=True):
    task: str
    headers: Headers
    # The memory that a large job may use. Zero makes it a small job.
    grant: int = 0


class Outcome(enum.IntEnum):
    # The body is the reply, or its last part.
    DONE = 0
    PART = 1
    # It needs more time or memory than it was given.
    EXCEEDED = 2


class Report(msgspec.Struct, array_like=True):
    """A reply without its body. A worker's first report answers no order: it says that it has started."""

    reply: Reply
    pid: int
    outcome: Outcome = Outcome.DONE
    seconds: float = 0
    # With a part: the operation's estimate of its memory.
    memory: int = 0
    cache_counts: tuple[int, int] = (0, 0)


read_order = msgspec.msgpack.Decoder(Order).decode
read_report = msgspec.msgpack.Decoder(Report).decode
_encode = msgspec.msgpack.Encoder().encode


def frame(head: msgspec.Struct, body_size: int) -> bytes:
    """What goes before the body."""
    encoded = _encode(head)
    return LENGTHS.pack(len(encoded), body_size) + encoded


class Frames:
    """Finds the messages in a stream's reads."""

    def __init__(self) -> None:
        self._partial = b""
        self._head: bytes | None = None
        self._chunks: Chunks = []
        self._missing = 0

    def feed(self, data: bytes) -> list[tuple[bytes, Chunks]]:
        """The head and body of each message that these bytes complete."""
        messages = []
        rest = memoryview(self._partial + data)
        self._partial = b""
        while rest:
            if self._head is None:
                head_size, self._missing = LENGTHS.unpack_from(rest) if len(rest) >= LENGTHS.size else (0, 0)
                body_start = LENGTHS.size + head_size
                if len(rest) < body_start:
                    self._partial = bytes(rest)
                    break
                self._head, rest = bytes(rest[LENGTHS.size : body_start]), rest[body_start:]
            chunk, rest = rest[: self._missing], rest[self._missing :]
            self._chunks.append(chunk)
            self._missing -= len(chunk)
            if not self._missing:
                messages.append((self._head, self._chunks))
                self._head, self._chunks = None, []
        return messages
