"""A worker process, which runs the jobs that arrive on its socket, one at a time, until the socket closes."""

import contextlib
import os
import socket
from time import perf_counter

from tokmap.runtime.costs.estimate import Allowance, Exceeded
from tokmap.server import allocator
from tokmap.server.api.call import Call, Reply, run
from tokmap.server.api.routes import TASKS
from tokmap.server.models.served import Served
from tokmap.server.models.snapshot import Snapshot
from tokmap.server.workers import wire
from tokmap.server.workers.memory_cap import MemoryCap
from tokmap.server.workers.wire import Outcome

# The cap on the process bounds a job's memory, so here the estimate's worst case need not. Ordinary text
# takes a five-hundredth of the worst case's time.
SMALL_JOB = Allowance(seconds=1.5, reply=48 << 20, metered=0.05)
# The worst case of a reply is far above the usual one. What it turns out to be must be below this.
SMALL_REPLY_BYTES = 2 << 20
_LARGE_JOB = Allowance()
_ONE_WRITE = 1 << 16
_PART_BYTES = 1 << 20


def work(channel: socket.socket, served: Served) -> None:
    with contextlib.suppress(ConnectionError):
        _Worker(channel, served.snapshot).work()


class _Worker:
    def __init__(self, channel: socket.socket, snapshot: Snapshot) -> None:
        self._channel = channel
        self._orders = channel.makefile("rb")
        self._snapshot = snapshot
        self._pid = os.getpid()
        self._cap = MemoryCap(snapshot.shares.word_cache)
        self._pending = bytearray()

    def work(self) -> None:
        self._send(wire.Report(Reply(b""), self._pid), b"")
        while lengths := self._orders.read(wire.LENGTHS.size):
            head_size, body_size = wire.LENGTHS.unpack(lengths)
            order = wire.read_order(self._orders.read(head_size))
            self._answer(order, body_size)
            if order.grant and body_size > _PART_BYTES:
                # The memory is about to be granted to another worker.
                allocator.release_free()

    def _answer(self, order: wire.Order, body_size: int) -> None:
        started = perf_counter()
        snapshot = self._snapshot
        # The body must be read whatever the grant, to find the next order.
        self._cap.grant(max(order.grant, snapshot.shares.small_job, 2 * body_size))
        allowance = _LARGE_JOB if order.grant else SMALL_JOB
        call = Call(
            self._orders.read(body_size),
            order.headers,
            snapshot.settings,
            snapshot.models,
            self._write,
            allowance=allowance,
        )
        report = wire.Report(Reply(b""), self._pid)
        try:
            report.reply = run(TASKS[order.task], call)
        except Exceeded:
            report.outcome = Outcome.EXCEEDED
        call.body = b""
        if not order.grant and len(self._pending) + len(report.reply.body) > SMALL_REPLY_BYTES:
            report.reply, report.outcome = Reply(b""), Outcome.EXCEEDED
        body, report.reply.body, report.reply.model = report.reply.body, b"", call.model_name
        if report.outcome or report.reply.status != 200:
            self._pending.clear()
        elif self._pending or len(body) > snapshot.shares.held_reply:
            self._write(call, body, report.reply.content_type)
            body, self._pending = bytes(self._pending), bytearray()
        if call.model_name:
            report.cache_counts = snapshot.models.find(call.model_name).take_cache_counts()
        report.seconds = perf_counter() - started
        self._send(report, body)

    def _write(self, call: Call, part: bytes, content_type: bytes = Reply(b"").content_type) -> None:
        """Sends whole parts, and keeps the rest."""
        if call.allowance is SMALL_JOB and len(self._pending) + len(part) > SMALL_REPLY_BYTES:
            raise Exceeded
        rest = memoryview(part)
        while call.allowance is _LARGE_JOB and len(self._pending) + len(rest) >= _PART_BYTES:
            room = _PART_BYTES - len(self._pending)
            self._pending += rest[:room]
            rest = rest[room:]
            reply = Reply(b"", content_type=content_type, model=call.model_name)
            self._send(wire.Report(reply, self._pid, Outcome.PART, memory=int(call.memory)), self._pending)
            self._pending.clear()
        self._pending += rest

    def _send(self, report: wire.Report, body: bytes | bytearray) -> None:
        head = wire.frame(report, len(body))
        try:
            for part in [head + body] if len(body) < _ONE_WRITE else [head, body]:
                self._channel.sendall(part)
        except ConnectionError:
            # Inside an operation, an exception would be taken for a fault of its own.
            os._exit(0)
