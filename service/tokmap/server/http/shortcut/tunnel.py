"""Lends a TLS connection to a deputy, which sees only its plain bytes, through a pair of Unix sockets.

The front keeps both ends open. So whatever the deputy leaves, even by dying, is still there to be read.
"""

import asyncio
import contextlib
import mmap
import os
import socket
from collections.abc import Callable

from tokmap.lazy import cached_property
from tokmap.server.workers.loans import Ending

# For every tunnel in turn, since what is read into it is encrypted at once. Without TLS it is never touched.
_buffer = memoryview(mmap.mmap(-1, 256 << 10, mmap.MAP_PRIVATE))


class Tunnel:
    """For one loan. `on_end` gets what `take_back` does, and the bytes that the deputy left unread."""

    def __init__(
        self, on_reply: Callable[[memoryview], None], on_end: Callable[[Ending, bytes, bytes], None]
    ) -> None:
        self._on_reply, self._on_end = on_reply, on_end
        self._loop = asyncio.get_running_loop()

    @cached_property
    def _ends(self) -> tuple[socket.socket, socket.socket]:
        """The front's and the deputy's. Most offers of a loan are declined, and never need them."""
        return socket.socketpair(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)

    def fileno(self) -> int:
        return self._ends[1].fileno()

    def send(self, records: list[bytes]) -> bytes:
        """Returns what there was no room for."""
        sent = 0
        with contextlib.suppress(OSError):
            sent = os.writev(self._ends[0].fileno(), records)
        return b"".join(records)[sent:] if sent < sum(map(len, records)) else b""

    def end_input(self) -> None:
        with contextlib.suppress(OSError):
            self._ends[0].shutdown(socket.SHUT_WR)

    def resume_replies(self) -> None:
        self._loop.add_reader(self._ends[0].fileno(), self._pass_reply)

    def pause_replies(self) -> None:
        self._loop.remove_reader(self._ends[0].fileno())

    def take_back(self, ending: Ending, unsent: bytes) -> None:
        self.pause_replies()
        with self._ends[0] as near, self._ends[1] as far:
            replies, unread = _drained(near), _drained(far)
        self._on_end(ending, replies + unsent, unread)

    def _pass_reply(self) -> None:
        if size := self._ends[0].recv_into(_buffer):
            self._on_reply(_buffer[:size])
        else:
            self.pause_replies()


def _drained(end: socket.socket) -> bytes:
    data = bytearray()
    with contextlib.suppress(BlockingIOError):
        while size := end.recv_into(_buffer):
            data += _buffer[:size]
    return bytes(data)
