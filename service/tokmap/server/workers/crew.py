"""Starts and replaces workers, so that the wanted number are running with the current models."""

import asyncio
import logging
from collections.abc import Callable

from tokmap.server.models.served import Served
from tokmap.server.workers.channel import Channel, OnReport
from tokmap.server.workers.zygote import Zygote

log = logging.getLogger("tokmap")

# Ticks, not seconds, so that a pause of this process is not blamed on the zygote.
_TICKS_TO_START = 30


class Crew:
    def __init__(
        self, served: Served, zygote: Zygote, on_report: OnReport, on_close: Callable[[Channel], None]
    ) -> None:
        self._served = served
        self._zygote = zygote
        self._on_report = on_report
        self._on_close = on_close
        self._connecting: set[asyncio.Task[object]] = set()
        self._ticks_waited = 0
        self.wanted = served.settings.workers
        # With those of an older snapshot, which are finishing their last job.
        self.channels: set[Channel] = set()

    def is_current(self, channel: Channel) -> bool:
        return channel.version == self._served.snapshot.number

    def tick(self) -> None:
        starting = any(not channel.pid for channel in self.channels)
        self._ticks_waited = self._ticks_waited + 1 if starting else 0
        if self._ticks_waited > _TICKS_TO_START:
            self._ticks_waited = 0
            self._zygote.replace()
        self._zygote.reap()
        self.replenish()

    def on_started(self) -> None:
        self._ticks_waited = 0

    def replenish(self) -> None:
        for _ in range(self.wanted - sum(map(self.is_current, self.channels))):
            try:
                socket = self._zygote.fork("worker")
            except OSError as error:
                log.error("Cannot start a worker: %s", error)
                return
            channel = Channel(self._served.snapshot.number, self._on_report, self._on_close)
            self.channels.add(channel)
            loop = asyncio.get_running_loop()
            task = loop.create_task(loop.create_unix_connection(lambda made=channel: made, sock=socket))  # type: ignore[misc]
            self._connecting.add(task)
            task.add_done_callback(self._connecting.discard)

    def close(self) -> None:
        channels, self.channels, self.wanted = self.channels, set(), 0
        for channel in channels:
            if channel.pid:
                channel.close()
