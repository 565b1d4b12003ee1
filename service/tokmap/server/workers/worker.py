"""A worker: answers the orders on its socket, one at a time, until the socket closes."""

import contextlib
import os
import socket
from time import perf_counter

from tokmap.server.api.call import Call, Reply, run
from tokmap.server.api.routes import TASKS
from tokmap.server.catalog import Catalog
from tokmap.server.settings import Settings
from tokmap.server.workers import wire

_ONE_WRITE = 1 << 16


class Worker:
    def __init__(self, channel: socket.socket, settings: Settings, models: Catalog) -> None:
        self._channel = channel
        self._orders = channel.makefile("rb")
        self._settings = settings
        self._models = models
        self._pid = os.getpid()
        for model in models:
            # What was counted before the fork is the front's to report.
            model.take_cache_counts()

    def work(self) -> None:
        with contextlib.suppress(ConnectionError):
            self._report(Reply(b""), perf_counter())
            while lengths := self._orders.read(wire.LENGTHS.size):
                started = perf_counter()
                self._report(self._answer(*wire.LENGTHS.unpack(lengths)), started)

    def _answer(self, head_size: int, body_size: int) -> Reply:
        order = wire.read_order(self._orders.read(head_size))
        call = Call(self._orders.read(body_size), order.headers, self._settings, self._models)
        return run(*TASKS[order.task], call)

    def _report(self, reply: Reply, started: float) -> None:
        body, reply.body = reply.body, b""
        report = wire.Report(reply, self._pid, perf_counter() - started)
        if reply.model:
            report.cache_hits, report.cache_misses = self._models.find(reply.model).take_cache_counts()
        head = wire.frame(report, len(body))
        for part in [head + body] if len(body) < _ONE_WRITE else [head, body]:
            self._channel.sendall(part)
