"""Messages between the front process and a worker: two lengths, a MessagePack head, then a body."""

import struct

import msgspec

from tokmap.server.api.call import Headers, Reply

LENGTHS = struct.Struct("=QQ")

# The front never joins a large body: it passes on the chunks in which it arrived.
Chunks = list[bytes | memoryview]


class Order(msgspec.Struct, array_like=True):
    task: str
    headers: Headers


class Report(msgspec.Struct, array_like=True):
    """A reply without its body. A worker's first report answers no order: it says that it has started."""

    reply: Reply
    pid: int
    seconds: float = 0
    cache_hits: int = 0
    cache_misses: int = 0


read_order = msgspec.msgpack.Decoder(Order).decode
read_report = msgspec.msgpack.Decoder(Report).decode
_encode = msgspec.msgpack.Encoder().encode


def frame(head: Order | Report, body_size: int) -> bytes:
    """What goes before the body."""
    encoded = _encode(head)
    return LENGTHS.pack(len(encoded), body_size) + encoded
