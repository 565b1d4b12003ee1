"""Accepts connections in bulk.

libuv accepts one for each turn of the event loop. Under load, when turns are long and callers open more
connections, a new one would wait for seconds, and Kubernetes opens a new one for every probe.
A storm of connections that bring a POST is started a few at a time, and a probe goes past them.
"""

import asyncio
import contextlib
import socket
import ssl
from collections import deque
from collections.abc import Callable

_ACCEPTED_PER_TURN = 256
# Starting a connection and its first request costs ten times as much as accepting it.
_STARTED_PER_TURN = 16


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
        self._accepted: deque[socket.socket] = deque()
        self._loop.add_reader(self._listener, self._accept)

    def close(self) -> None:
        self._loop.remove_reader(self._listener)
        self._listener.close()
        while self._accepted:
            self._start(self._accepted.popleft())

    def _accept(self) -> None:
        was_empty = not self._accepted
        # Ends when none is waiting. A lack of descriptors is left to libuv, which sheds connections then.
        with contextlib.suppress(OSError):
            for _ in range(_ACCEPTED_PER_TURN):
                connection = self._listener.accept()[0]
                if self._accepted and _may_be_a_probe(connection):
                    self._start(connection)
                else:
                    self._accepted.append(connection)
        if was_empty:
            self._start_some()

    def _start_some(self) -> None:
        for _ in range(min(_STARTED_PER_TURN, len(self._accepted))):
            self._start(self._accepted.popleft())
        if self._accepted:
            self._loop.call_soon(self._start_some)

    def _start(self, connection: socket.socket) -> None:
        task = self._loop.create_task(self._connect(connection))
        self._connecting.add(task)
        task.add_done_callback(self._connecting.discard)

    async def _connect(self, connection: socket.socket) -> None:
        # A client may leave, or fail the TLS handshake.
        with contextlib.suppress(OSError):
            await self._loop.connect_accepted_socket(self._protocol, connection, ssl=self._tls)


def _may_be_a_probe(connection: socket.socket) -> bool:
    try:
        return connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT) != b"P"
    except OSError:
        return True
