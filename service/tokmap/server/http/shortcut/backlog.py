"""Accepts connections in bulk.

libuv accepts one for each turn of the event loop. Under load, when turns are long and callers open more
connections, a new one would wait for seconds, and Kubernetes opens a new one for every probe.
"""

import asyncio
import contextlib
import socket
import ssl
from collections.abc import Callable

_PER_TURN = 128


class Backlog:
    """Works beside the server that owns `listener`."""

    def __init__(
        self, listener: socket.socket, protocol: Callable[[], asyncio.Protocol], tls: ssl.SSLContext | None
    ) -> None:
        self._listener = listener.dup()
        self._listener.setblocking(False)
        self._protocol = protocol
        self._tls = tls
        self._loop = asyncio.get_running_loop()
        self._connecting: set[asyncio.Task[None]] = set()
        self._loop.add_reader(self._listener, self._accept)

    def close(self) -> None:
        self._loop.remove_reader(self._listener)
        self._listener.close()

    def _accept(self) -> None:
        # Ends when none is waiting. A lack of descriptors is left to libuv, which sheds connections then.
        with contextlib.suppress(OSError):
            for _ in range(_PER_TURN):
                task = self._loop.create_task(self._connect(self._listener.accept()[0]))
                self._connecting.add(task)
                task.add_done_callback(self._connecting.discard)

    async def _connect(self, connection: socket.socket) -> None:
        # A client may leave, or fail the TLS handshake.
        with contextlib.suppress(OSError):
            await self._loop.connect_accepted_socket(self._protocol, connection, ssl=self._tls)
