"""Writes a reply no faster than its client reads, so that nothing but the reply itself is held."""

import asyncio
import socket
from collections import deque
from collections.abc import Callable

from tokmap.server.workers.wire import Chunks

_WRITE_BYTES = 512 << 10


class Outbox:
    __slots__ = ("_on_empty", "_transport", "_unsent", "has_probed", "is_blocked")

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        transport.set_write_buffer_limits(1, 0)
        self._unsent: deque[bytes | memoryview] = deque()
        self._on_empty: Callable[[], object] | None = None
        self.is_blocked = False
        self.has_probed = False

    def send(self, chunks: Chunks, then: Callable[[], object]) -> None:
        self._unsent += chunks
        if self.has_probed and self._unsent:
            self._unsent[0], self.has_probed = self._unsent[0][1:], False
        self._on_empty = then
        self.flush()

    def flush(self) -> None:
        unsent = self._unsent
        while not self.is_blocked and not self._transport.is_closing():
            if not unsent:
                then, self._on_empty = self._on_empty, None
                if then:
                    then()
                return
            batch, size = [], 0
            while unsent and size < _WRITE_BYTES:
                batch.append(unsent.popleft())
                size += len(batch[-1])
            self._transport.writelines(batch)

    def clear(self) -> None:
        self._unsent.clear()
        self._on_empty = None

    def probe(self) -> None:
        """A client that has stopped sending may wait for its reply, or be gone: only writing tells which.

        Every reply begins with this byte, and a client that is gone answers it with a reset.
        """
        if not self.has_probed and not self._transport.is_closing():
            self.has_probed = True
            self._transport.write(b"H")

    def was_reset(self) -> bool:
        if not self.has_probed or self._transport.is_closing():
            return False
        return bool(self._transport.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_ERROR))
