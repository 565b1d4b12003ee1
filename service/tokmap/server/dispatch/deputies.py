"""Lends connections to deputies, as many as the load needs, so that no one process bounds the rate.

A deputy is a process that answers quick requests by itself. The front accepts every connection and keeps it
open, unread, while a deputy has it. So the front alone queues, times out and shuts down, and loses nothing
when a deputy dies.
"""

import asyncio
import contextlib
import itertools
import logging
import math
import mmap
import os
import socket
import sys
from time import monotonic, process_time
from typing import BinaryIO, Protocol

import msgspec

from tokmap._kernels import Receipt
from tokmap.server.config.settings import Settings
from tokmap.server.dispatch.dispatcher import INLINE_SHARE, Dispatcher
from tokmap.server.metrics import processes
from tokmap.server.metrics.tally import Tally
from tokmap.server.workers import wire
from tokmap.server.workers.loans import FILES_PER_LOAN, ORDER, RECEIPT_BYTES, Ending, Note
from tokmap.server.workers.zygote import Zygote, kill

log = logging.getLogger("tokmap")

# In cores. A deputy is started for each such step of load, after the first.
_LOAD_PER_DEPUTY = 0.3
_UNUSED_SECONDS = 30
_GATHER_SECONDS = 0.25
# A new connection that has yet to send anything may be a probe, which must not wait longer for a deputy.
_PROBE_SECONDS = 0.015
_FIRST_REQUEST_SECONDS = 0.005
# A deputy is asked for a report at each tick. One that lets this many pass is stuck.
_SILENT_TICKS = 50
_read_note = msgspec.msgpack.Decoder(Note).decode


class Lendable(Protocol):
    def fileno(self) -> int: ...
    def take_back(self, ending: Ending, unsent: bytes) -> None: ...


class _Deputy:
    def __init__(self, zygote: Zygote) -> None:
        with os.fdopen(os.memfd_create("tokmap-receipt"), "wb") as file:
            file.truncate(RECEIPT_BYTES)
            self.receipt = Receipt(mmap.mmap(file.fileno(), 0))
            self.channel = zygote.fork("deputy")
            self.channel.setblocking(False)
            self.order(0, file)
        self.frames = wire.Frames()
        # Zero until it has started.
        self.pid = 0
        self.loans: dict[int, Lendable] = {}
        self.is_leaving = False
        self.cpu_seconds = 0.0
        self.used = monotonic()
        # One future for each report that it has been asked for and has yet to give.
        self.owed: list[asyncio.Future[None]] = []
        self.silent_ticks = 0
        # What a request has lately cost it. Until that is known, it is taken to be much.
        self.request_seconds = _FIRST_REQUEST_SECONDS

    def order(self, number: int, *files: Lendable | BinaryIO) -> bool:
        try:
            socket.send_fds(self.channel, [ORDER.pack(number)], [each.fileno() for each in files])
        except OSError:
            return False
        return True

    def ask_for_report(self, connections_back: int = 0) -> None:
        if not self.is_leaving and self.order(-connections_back):
            self.owed.append(asyncio.get_running_loop().create_future())

    def dismiss(self) -> None:
        """It finishes the replies that it has made, reports, and ends, which ends its loans."""
        self.is_leaving = True
        with contextlib.suppress(OSError):
            self.channel.shutdown(socket.SHUT_WR)


class Deputies:
    def __init__(self, settings: Settings, zygote: Zygote, dispatcher: Dispatcher, tally: Tally) -> None:
        self._zygote, self._tally = zygote, tally
        self._pool, self._ledger = dispatcher.pool, dispatcher.ledger
        self._loop = asyncio.get_running_loop()
        self._most = settings.workers if sys.platform == "linux" and settings.inline_below else 0
        by_files = processes.most_descriptors() // FILES_PER_LOAN
        self._most_loans = min(settings.max_queue_requests * INLINE_SHARE, by_files) // settings.workers
        self._longest_wait = min(0.1, settings.max_queue_wait / 4)
        self._all: list[_Deputy] = []
        # Those that take connections now.
        self._open: list[_Deputy] = []
        self._numbers = itertools.count(1)
        self._cpu_seconds = self._load = 0.0
        self._measured = monotonic(), self._work_seconds()
        self._offers = 0

    def pids(self) -> list[int]:
        return [each.pid for each in self._all if each.pid]

    def have_loans(self) -> bool:
        return any(each.loans for each in self._all)

    def lend(self, connection: Lendable, *, may_be_probe: bool = False) -> bool:
        """If so, leave the connection open and unread until its `take_back` is called."""
        self._offers += 1
        if not self._open:
            return False
        chosen, number = min(self._open, key=lambda each: len(each.loans)), next(self._numbers)
        # Past this wait the front does better, since it can refuse at once.
        longest_wait = _PROBE_SECONDS if may_be_probe else self._longest_wait
        if len(chosen.loans) * chosen.request_seconds > longest_wait:
            return False
        if len(chosen.loans) >= self._most_loans or not chosen.order(number, connection):
            return False
        chosen.loans[number] = connection
        return True

    def tick(self) -> None:
        (then, before), self._measured = self._measured, (monotonic(), self._work_seconds())
        now, after = self._measured
        self._load += ((after - before) / (now - then) - self._load) / 2
        # Neither a scrape nor a reload is load that a deputy could take.
        is_busy = self._load > _LOAD_PER_DEPUTY and (self._offers > 1 or self.have_loans())
        self._offers = 0
        # While the pool is behind, what a deputy takes would only come back.
        are_wanted = is_busy and self._pool.expected_wait(large=False) <= self._longest_wait
        are_wanted &= not self._ledger.is_full_of_replies()
        staying = [each for each in self._all if not each.is_leaving]
        if are_wanted:
            for _ in range(min(self._most, math.ceil(self._load / _LOAD_PER_DEPUTY)) - len(staying)):
                self._start()
        # One that has not reported since the last tick has more than it can do.
        self._open = [each for each in staying if are_wanted and each.pid and not each.silent_ticks]
        fewest = min((len(each.loans) for each in self._open), default=sys.maxsize)
        for each in self._all:
            # A connection that comes back is lent again, to the deputy that has the fewest.
            each.ask_for_report(max(len(each.loans) - fewest, 0) // 2)
            self._watch(each, now)
        if self.have_loans():
            self._pool.refresh_idle()

    async def gather_counts(self) -> None:
        for each in self._all:
            each.ask_for_report()
        if reports := [each.owed[-1] for each in self._all if each.owed]:
            await asyncio.wait(reports, timeout=_GATHER_SECONDS)

    def dismiss(self, *, for_good: bool = False) -> None:
        self._open = []
        self._most = 0 if for_good else self._most
        for each in self._all:
            each.dismiss()

    def _work_seconds(self) -> float:
        return process_time() + self._pool.short_job_seconds + self._cpu_seconds

    def _watch(self, deputy: _Deputy, now: float) -> None:
        deputy.silent_ticks += 1
        if deputy.silent_ticks == _SILENT_TICKS and deputy.pid:
            log.warning("Deputy %d does not answer; stopping it", deputy.pid)
            kill(deputy.pid)
        elif deputy.silent_ticks == _SILENT_TICKS or deputy.used < now - _UNUSED_SECONDS:
            deputy.dismiss()
            self._open = [each for each in self._open if each is not deputy]

    def _start(self) -> None:
        with contextlib.suppress(OSError):
            self._all.append(started := _Deputy(self._zygote))
            self._loop.add_reader(started.channel, self._read, started)

    def _read(self, deputy: _Deputy) -> None:
        try:
            data = deputy.channel.recv(1 << 18)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self._end(deputy)
        for head, unsent in deputy.frames.feed(data):
            note = _read_note(head)
            deputy.pid = note.pid
            if note.tally:
                self._tally.add(note.tally)
                spent = note.cpu_seconds - deputy.cpu_seconds
                self._cpu_seconds += spent
                deputy.cpu_seconds, deputy.silent_ticks = note.cpu_seconds, 0
                if answered := sum(sum(series.by_seconds) for series in note.tally.requests.values()):
                    deputy.used, deputy.request_seconds = monotonic(), spent / answered
                if deputy.owed:
                    deputy.owed.pop(0).set_result(None)
            for place, (number, ending) in enumerate(note.ended, 1):
                deputy.loans.pop(number).take_back(ending, b"".join(unsent) * (place == len(note.ended)))
            # Only the front can refuse requests. Deputies start again once clients have read their replies.
            if note.ended and self._ledger.is_full_of_replies():
                self.dismiss()

    def _end(self, deputy: _Deputy) -> None:
        """Its socket has closed, so it will never touch a connection again."""
        if not deputy.is_leaving:
            log.warning("Deputy %d died; its connections go on in the front process", deputy.pid)
        self._all.remove(deputy)
        self._open = [each for each in self._open if each is not deputy]
        self._loop.remove_reader(deputy.channel)
        deputy.channel.close()
        number, closes, unread, unsent = deputy.receipt.unfinished()
        if last := deputy.loans.pop(number, None):
            with contextlib.suppress(OSError):
                os.read(last.fileno(), unread)
            last.take_back(Ending.CLOSE if closes else Ending.RETURNED, unsent)
        for connection in deputy.loans.values():
            connection.take_back(Ending.RETURNED, b"")
