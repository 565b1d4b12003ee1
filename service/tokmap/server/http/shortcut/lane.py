"""A lane: a process that answers quick requests on connections that the front process has lent it.

It has no queue, no timeouts and no errors of its own to give. Whatever is not a whole, plain, quick request
goes back to the front with its connection, as does a reply that the client does not take at once.
"""

import contextlib
import mmap
import os
import select
import socket
import struct
from time import monotonic, process_time

import msgspec

from tokmap.server.api.call import Call, Exceeded, run
from tokmap.server.http.head import Head
from tokmap.server.metrics.tally import Tally
from tokmap.server.models.snapshot import Snapshot
from tokmap.server.workers import wire
from tokmap.server.workers.memory_cap import MemoryCap
from tokmap.server.workers.worker import SMALL_JOB, SMALL_REPLY_BYTES

MAX_BODY_BYTES = 1 << 20
# The front's order: the number of the connection whose descriptor comes with it, or one of these.
ORDER = struct.Struct("=i")
REPORT, GIVE_BACK_ALL = -1, -2
# By a connection's number: whether a lane has read bytes of it that are not yet answered. If the lane dies,
# the front takes back the others unharmed.
IN_USE = mmap.mmap(-1, 1 << 16)

_ALLOWANCE = msgspec.structs.replace(SMALL_JOB, accepting=True)
_READ_BYTES = 256 << 10
_UNFINISHED_BYTES = 8 << 20
_REPORT_SECONDS = 0.1
# A connection whose request took this long is left to the pool for a while.
_SLOW_SECONDS = 0.1
# After this long without a whole request, a connection is the front's to watch.
_IDLE_SECONDS = 1
# Replies to small requests wait this long for one another. The CPU's caches then hold the interpreter for a
# run of requests, and the system's network code for a run of replies.
_HELD_SECONDS, _SMALL_BODY_BYTES = 0.0005, 8 << 10


class Note(msgspec.Struct, array_like=True):
    """From a lane. With a connection, the body is the reply's unsent bytes and then the unanswered ones."""

    pid: int
    connection: int = -1
    unsent: int = 0
    was_too_much: bool = False
    tally: Tally | None = None
    cpu_seconds: float = 0
    was_asked: bool = False
    # Whether its turns are so long that it wants no more connections.
    is_full: bool = False


class _Lent:
    __slots__ = ("descriptor", "head", "missing", "number", "parts", "used")

    def __init__(self, descriptor: int, number: int) -> None:
        self.descriptor, self.number = descriptor, number
        # Of a request whose body is still arriving: its head, its bytes so far, and how many more.
        self.head: Head | None = None
        self.parts: list[bytes] = []
        self.missing = 0
        self.used = monotonic()


def work(channel: socket.socket, snapshot: Snapshot) -> None:
    with contextlib.suppress(ConnectionError):
        _Lane(channel, snapshot).work()


class _Lane:
    def __init__(self, channel: socket.socket, snapshot: Snapshot) -> None:
        # Not at the top, since the zygote is forked before the front imports them.
        from tokmap.server.http.journal import Journal
        from tokmap.server.http.shortcut import framing

        self._framing = framing
        self._channel = channel
        self._snapshot = snapshot
        self._journal = Journal(snapshot.settings, Tally())
        self._longest = min(MAX_BODY_BYTES, snapshot.settings.max_body_bytes)
        # Past this, the rest of a turn's requests go to the front, which queues or refuses them.
        self._turn_seconds = min(0.25, snapshot.settings.max_queue_wait / 4)
        self._is_full = False
        self._lent: dict[int, _Lent] = {}
        self._unfinished = 0
        # Each with its reply's bytes, and whether it took long.
        self._held: list[tuple[_Lent, bytes, bool]] = []
        self._held_models: set[str] = set()
        self._held_until = 0.0
        self._poll = select.epoll()
        self._poll.register(channel, select.EPOLLIN)
        MemoryCap(snapshot.shares.word_cache).grant(snapshot.shares.small_job)

    def work(self) -> None:
        lent, poll, reports_at = self._lent, self._poll.poll, 0.0
        while True:
            events = poll(_REPORT_SECONDS)
            now = monotonic()
            turn_ends, has_orders = now + self._turn_seconds, False
            for descriptor, _ in events:
                if (connection := lent.get(descriptor)) is None:
                    has_orders = True
                elif (now := monotonic()) > turn_ends:
                    self._give_back(connection, too_much=True)
                else:
                    if now > self._held_until:
                        self._send_held(now)
                    self._read(connection, now)
            self._send_held(0)
            was_full, self._is_full = self._is_full, now > turn_ends - self._turn_seconds / 2
            if has_orders:
                self._take_orders()
            if now > reports_at or self._is_full > was_full:
                reports_at = now + _REPORT_SECONDS
                self._report()
                for connection in [each for each in lent.values() if each.used < now - _IDLE_SECONDS]:
                    self._give_back(connection)

    def _read(self, connection: _Lent, now: float) -> None:
        IN_USE[connection.number] = 1
        try:
            data = os.read(connection.descriptor, connection.missing or _READ_BYTES)
        except OSError:
            data = b""
        if not data:
            # The front finds out for itself.
            self._give_back(connection)
        elif head := connection.head:
            connection.parts.append(data)
            connection.missing -= len(data)
            if not connection.missing:
                self._answer(connection, head, b"".join(connection.parts[1:]), now)
        else:
            self._start(connection, data, now)

    def _start(self, connection: _Lent, data: bytes, now: float) -> None:
        framing = self._framing
        end = data.find(framing.END_OF_HEAD) + 4
        start = data[:end]
        try:
            head = framing.known_heads.get(start) or (framing.read_head(start) if end > 4 else None)
        except framing.NotHttp:
            head = None
        missing = end + head.length - len(data) if head else -1
        if not head or missing < 0 or not head.is_plain or head.length > self._longest:
            connection.parts = [data]
            self._give_back(connection, too_much=bool(head and head.route))
        elif not self._snapshot.accepts(head.keys) or (missing and self._unfinished > _UNFINISHED_BYTES):
            connection.parts = [data]
            self._give_back(connection, too_much=True)
        elif missing:
            connection.head, connection.parts, connection.missing = head, [start, data[end:]], missing
            self._unfinished += head.length
        else:
            connection.parts = [data]
            self._answer(connection, head, data[end:], now)

    def _answer(self, connection: _Lent, head: Head, body: bytes, started: float) -> None:
        snapshot, route = self._snapshot, head.route
        assert route
        if len(body) > _SMALL_BODY_BYTES:
            self._send_held(0)
        request_id = self._journal.request_id(head)
        try:
            call = Call(body, head.headers, snapshot.settings, snapshot.models, _ALLOWANCE)
            reply = run(route.operation, route.error, call)
            if len(reply.body) > SMALL_REPLY_BYTES:
                raise Exceeded
            data = self._framing.whole_reply(reply, request_id)
        except (Exceeded, MemoryError):
            self._give_back(connection, too_much=True)
            return
        self._held_models.add(reply.model)
        self._journal.record(head, request_id, reply, len(body), len(reply.body), started)
        if connection.head:
            self._unfinished -= head.length
        connection.head, connection.parts, connection.used = None, [], started
        self._held.append((connection, data, monotonic() - started > _SLOW_SECONDS))

    def _send_held(self, now: float) -> None:
        self._held_until = now + _HELD_SECONDS
        while self._held_models:
            self._snapshot.guard.check(self._held_models.pop())
        for connection, data, was_slow in self._held:
            try:
                sent = os.write(connection.descriptor, data)
            except OSError:
                sent = 0
            if sent < len(data):
                self._give_back(connection, data[sent:])
            elif was_slow:
                self._give_back(connection, too_much=True)
            else:
                IN_USE[connection.number] = 0
        self._held.clear()

    def _give_back(self, connection: _Lent, unsent: bytes = b"", *, too_much: bool = False) -> None:
        self._unfinished -= connection.head.length if connection.head else 0
        del self._lent[connection.descriptor]
        self._poll.unregister(connection.descriptor)
        os.close(connection.descriptor)
        self._send(Note(os.getpid(), connection.number, len(unsent), too_much), unsent, *connection.parts)

    def _take_orders(self) -> None:
        while True:
            try:
                order, ancillary, _, _ = self._channel.recvmsg(
                    ORDER.size, socket.CMSG_LEN(4), socket.MSG_DONTWAIT
                )
            except BlockingIOError:
                return
            if not order:
                raise ConnectionError
            (number,) = ORDER.unpack(order)
            if number == REPORT:
                self._report(was_asked=True)
            elif number == GIVE_BACK_ALL:
                self._report()
                for connection in list(self._lent.values()):
                    self._give_back(connection)
            elif ancillary and ancillary[0][2]:
                (descriptor,) = ORDER.unpack(ancillary[0][2])
                self._lent[descriptor] = _Lent(descriptor, number)
                self._poll.register(descriptor, select.EPOLLIN)
            else:
                # This process may open no more files.
                self._send(Note(os.getpid(), number, was_too_much=True))

    def _report(self, *, was_asked: bool = False) -> None:
        tally, self._journal.tally = self._journal.tally, Tally()
        if tally.requests:
            tally.count_own_words(self._snapshot.models)
        self._send(Note(os.getpid(), tally=tally, cpu_seconds=process_time(), was_asked=was_asked))

    def _send(self, note: Note, *parts: bytes) -> None:
        note.is_full = self._is_full
        for part in wire.frame(note, sum(map(len, parts))), *parts:
            self._channel.sendall(part)
