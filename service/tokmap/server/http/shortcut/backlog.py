"""Accepts connections in bulk, and passes them straight to the deputies while any are running.

libuv accepts one connection for each turn of the event loop. Under load, when turns are long and callers open
more connections, a new one would wait for seconds, and Kubernetes opens a new one for every health check. So
when many connections arrive with a POST, they are started a few at a time, and a health check goes first.
"""

import asyncio
import contextlib
import socket
from collections import deque
from collections.abc import Callable

from tokmap.server.http.shortcut.connection import Connection
from tokmap.server.http.shortcut.front import Front
from tokmap.server.workers.loans import Ending

_ACCEPTED_PER_TURN = 256
# Starting a connection and its first request costs ten times as much as accepting it.
_STARTED_PER_TURN = 16
_PEEK = int(socket.MSG_PEEK | socket.MSG_DONTWAIT)


class Backlog:
    """Works beside the server that owns `listener`."""

    def __init__(
        self, front: Front, listener: socket.socket, protocol: Callable[[], Connection], *, lends: bool
    ) -> None:
        self._front, self._protocol, self._lends = front, protocol, lends
        self._listener = listener.dup()
        self._listener.setblocking(False)
        self._connecting: set[asyncio.Task[None]] = set()
        self._accepted: deque[socket.socket] = deque()
        front.loop.add_reader(self._listener, self._accept)

    def close(self) -> None:
        self._front.loop.remove_reader(self._listener)
        self._listener.close()
        while self._accepted:
            self.start(self._accepted.popleft())

    def start(self, accepted: socket.socket, loan: tuple[Ending, bytes] | None = None) -> None:
        """`loan` says how a deputy has left it."""
        if loan == (Ending.CLOSE, b""):
            self._drop(accepted, accepted.fileno())
            return
        task = self._front.loop.create_task(self._connect(accepted, loan))
        self._connecting.add(task)
        task.add_done_callback(self._connecting.discard)

    def _accept(self) -> None:
        front, was_empty = self._front, not self._accepted
        # Ends when none is waiting.
        with contextlib.suppress(OSError):
            for _ in range(_ACCEPTED_PER_TURN):
                if not front.has_room():
                    break
                accepted = self._listener.accept()[0]
                front.bare.add(accepted.fileno())
                first, lend = _first_byte(accepted), front.service.deputies.lend
                if self._lends and first in b"P" and lend(_Bare(self, accepted), may_be_probe=not first):
                    continue
                if first == b"P":
                    self._accepted.append(accepted)
                else:
                    self.start(accepted)
        if was_empty:
            self._start_some()

    def _start_some(self) -> None:
        for _ in range(min(_STARTED_PER_TURN, len(self._accepted))):
            self.start(self._accepted.popleft())
        if self._accepted:
            self._front.loop.call_soon(self._start_some)

    async def _connect(self, accepted: socket.socket, loan: tuple[Ending, bytes] | None) -> None:
        connection, descriptor = self._protocol(), accepted.fileno()
        connection.last_loan = loan
        try:
            await self._front.loop.connect_accepted_socket(lambda: connection, accepted)
        except OSError:
            self._drop(accepted, descriptor)

    def _drop(self, accepted: socket.socket, descriptor: int) -> None:
        self._front.bare.discard(descriptor)
        accepted.close()


class _Bare:
    """A connection that is lent before the front has made a transport for it, and may never need one."""

    def __init__(self, backlog: Backlog, accepted: socket.socket) -> None:
        self._backlog, self._accepted, self.fileno = backlog, accepted, accepted.fileno

    def take_back(self, ending: Ending, unsent: bytes) -> None:
        self._backlog.start(self._accepted, (ending, unsent))


def _first_byte(accepted: socket.socket) -> bytes:
    try:
        return accepted.recv(1, _PEEK)
    except OSError:
        return b""
