"""Lends busy connections to lanes, as many as the load needs, so that no one process bounds the rate.

The front accepts every connection and keeps it, unread, while a lane has it. So it alone queues, refuses,
times out and shuts down, and there is one set of limits and metrics.
"""

import asyncio
import contextlib
import logging
import math
import os
import select
import signal
import socket
from time import monotonic, process_time
from typing import Protocol

import msgspec

from tokmap.server.dispatch.dispatcher import INLINE_SHARE
from tokmap.server.http.head import Head
from tokmap.server.http.shortcut import lane
from tokmap.server.service import Helpers, Service
from tokmap.server.workers import wire

log = logging.getLogger("tokmap")

# In cores. A lane is started for each such step of load, after the first.
_LOAD_PER_LANE = 0.3
_UNUSED_SECONDS = 30
_GATHER_SECONDS = 0.25
# A lane reports ten times a second. One that misses this many of the front's ticks is stuck.
_SILENT_TICKS = 50
_read_note = msgspec.msgpack.Decoder(lane.Note).decode


class Lendable(Protocol):
    transport: asyncio.Transport

    def take_back(self, unsent: bytes, unread: bytes, was_too_much: bool) -> None: ...


class _Lane:
    def __init__(self, channel: socket.socket) -> None:
        self.channel = channel
        self.frames = wire.Frames()
        self.is_full = False
        # Zero until it has started.
        self.pid = 0
        self.lent: dict[int, Lendable] = {}
        self.is_leaving = False
        self.cpu_seconds = 0.0
        self.silent_ticks = 0
        self.used = monotonic()
        self.asked: list[asyncio.Future[None]] = []

    def order(self, number: int, *descriptors: int) -> bool:
        try:
            socket.send_fds(self.channel, [lane.ORDER.pack(number)], descriptors)
        except OSError:
            return False
        return True


class Lanes(Helpers):
    def __init__(self, service: Service) -> None:
        self._service = service
        self._loop = asyncio.get_running_loop()
        settings = service.zygote.snapshot.settings
        # A TLS session cannot move between processes.
        possible = hasattr(select, "epoll") and settings.inline_below and not settings.ssl_certfile
        self._most = settings.workers if possible else 0
        self._most_lent = settings.max_queue_requests * INLINE_SHARE // settings.workers
        self._longest_wait = min(0.1, settings.max_queue_wait / 4)
        self._lanes: list[_Lane] = []
        # Those that take connections now.
        self._open: list[_Lane] = []
        self._lanes_seconds = self._load = 0.0
        self._measured = monotonic(), self._work_seconds()
        self._requests = 0

    def pids(self) -> list[int]:
        return [each.pid for each in self._lanes if each.pid]

    def has_lent(self) -> bool:
        return any(each.lent for each in self._lanes)

    def could_answer(self, head: Head) -> bool:
        return head.is_plain and head.length <= lane.MAX_BODY_BYTES and not head.path.endswith("/batch")

    def lend(self, connection: Lendable) -> bool:
        self._requests += 1
        if not self._open or connection.transport.is_closing():
            return False
        chosen = min(self._open, key=lambda each: (each.is_full, len(each.lent)))
        number = connection.transport.get_extra_info("socket").fileno()
        if chosen.is_full or len(chosen.lent) >= self._most_lent or number >= len(lane.IN_USE):
            return False
        lane.IN_USE[number] = 0
        if chosen.order(number, number):
            chosen.lent[number] = connection
        return number in chosen.lent

    def tick(self) -> None:
        (then, before), self._measured = self._measured, (monotonic(), self._work_seconds())
        now, after = self._measured
        self._load += ((after - before) / (now - then) - self._load) / 2
        # Neither a scrape nor a reload is load that a lane could take.
        is_busy = self._load > _LOAD_PER_LANE and (self._requests > 1 or self.has_lent())
        self._requests = 0
        for each in list(self._lanes):
            each.silent_ticks += 1
            each.used = now if each.lent else each.used
            if each.silent_ticks > _SILENT_TICKS or (
                not each.lent and (each.is_leaving or each.used < now - _UNUSED_SECONDS)
            ):
                self._end(each)
        staying = [each for each in self._lanes if not each.is_leaving]
        # While the pool is behind, what a lane takes would only come back.
        is_behind = self._service.dispatcher.pool.expected_wait(large=False) > self._longest_wait
        wants_lanes = is_busy and not is_behind and not self._service.draining
        if wants_lanes:
            for _ in range(min(self._most, math.ceil(self._load / _LOAD_PER_LANE)) - len(staying)):
                self._start()
        self._open = [each for each in staying if each.pid] if wants_lanes else []
        self._balance()
        if self.has_lent():
            self._service.dispatcher.pool.refresh_idle()

    async def gather_counts(self) -> None:
        answers = []
        for each in self._lanes:
            if each.pid and len(each.asked) < _SILENT_TICKS and each.order(lane.REPORT):
                each.asked.append(self._loop.create_future())
                answers.append(each.asked[-1])
        if answers:
            await asyncio.wait(answers, timeout=_GATHER_SECONDS)

    def recall(self) -> None:
        self._open = []
        for each in self._lanes:
            each.is_leaving = True
            if not each.order(lane.GIVE_BACK_ALL):
                each.silent_ticks = _SILENT_TICKS

    def _work_seconds(self) -> float:
        return process_time() + self._service.dispatcher.pool.short_job_seconds + self._lanes_seconds

    def _balance(self) -> None:
        """Connections that come back are lent again, each to the lane that has the fewest."""
        counts = [len(each.lent) for each in self._open]
        if counts and max(counts) > 1.5 * min(counts) + 1:
            self._open[counts.index(max(counts))].order(lane.GIVE_BACK_ALL)

    def _start(self) -> None:
        with contextlib.suppress(OSError):
            started = _Lane(self._service.zygote.fork("lane"))
            started.channel.setblocking(False)
            self._lanes.append(started)
            self._loop.add_reader(started.channel, self._read, started)

    def _read(self, sender: _Lane) -> None:
        try:
            data = sender.channel.recv(1 << 18)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            log.warning("Lane %d died; its connections go on in the front process", sender.pid)
            sender.pid = 0
            self._end(sender)
        for head, chunks in sender.frames.feed(data):
            note = _read_note(head)
            sender.pid, sender.silent_ticks, sender.is_full = note.pid, 0, note.is_full
            if note.tally:
                self._service.tally.add(note.tally)
                self._lanes_seconds += note.cpu_seconds - sender.cpu_seconds
                sender.cpu_seconds = note.cpu_seconds
            if note.was_asked:
                sender.asked.pop(0).set_result(None)
            if (
                connection := sender.lent.pop(note.connection, None)
            ) and not connection.transport.is_closing():
                body = b"".join(chunks)
                connection.take_back(body[: note.unsent], body[note.unsent :], note.was_too_much)

    def _end(self, ending: _Lane) -> None:
        self._lanes.remove(ending)
        self._open = [each for each in self._open if each is not ending]
        self._loop.remove_reader(ending.channel)
        ending.channel.close()
        is_stuck = ending.pid and ending.silent_ticks > _SILENT_TICKS
        if is_stuck:
            log.warning("Lane %d does not answer; stopping it", ending.pid)
            with contextlib.suppress(ProcessLookupError):
                os.kill(ending.pid, signal.SIGKILL)
        for number, connection in ending.lent.items():
            if lane.IN_USE[number] or is_stuck:
                connection.transport.abort()
            elif not connection.transport.is_closing():
                connection.take_back(b"", b"", False)
