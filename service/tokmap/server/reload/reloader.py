"""Decides when to reload, and hands over the new snapshot."""

import asyncio
import functools
import logging
from collections.abc import Callable
from pathlib import Path

from tokmap.errors import TokmapError
from tokmap.server import background
from tokmap.server.config.configuration import Configuration, Flags, resolve
from tokmap.server.metrics.tally import Tally
from tokmap.server.models.catalog import entries
from tokmap.server.models.snapshot import Snapshot
from tokmap.server.reload import stamps
from tokmap.server.reload.next_snapshot import NextSnapshot

log = logging.getLogger("tokmap")

# A change counts once it has been seen twice, so that a folder that is being copied is left to settle.
_WATCH_SECONDS = 0.5

_Stamps = dict[str, stamps.Stamp]


class Reloader:
    def __init__(
        self,
        flags: Flags,
        configuration: Configuration,
        tally: Tally,
        current: Callable[[], Snapshot],
        swap: Callable[[list[Snapshot]], None],
    ) -> None:
        self._flags = flags
        self._configuration = configuration
        self._tally = tally
        self._current = current
        self._swap = swap
        self._asked = asyncio.Event()
        self._loaded = _stamps_of(configuration) if configuration.settings.watch else {}
        self.was_successful = True

    def ask(self) -> None:
        self._asked.set()

    async def run(self) -> None:
        watches, seen = self._configuration.settings.watch, self._loaded
        while True:
            try:
                await asyncio.wait_for(self._asked.wait(), _WATCH_SECONDS if watches else None)
            except TimeoutError:
                # On a thread, as a network file system can be slow.
                look = functools.partial(_stamps_of, self._configuration)
                before, seen = seen, await asyncio.wrap_future(background.start(look))
                if seen == before != self._loaded:
                    await self._reload(everything=not self.was_successful)
            else:
                self._asked.clear()
                await self._reload(everything=True)

    async def _reload(self, everything: bool) -> None:
        made: list[Snapshot] = []
        try:
            failed = await asyncio.wrap_future(background.start(lambda: self._prepare(everything, made)))
        except Exception as error:
            known = isinstance(error, TokmapError | OSError)
            log.error("Cannot reload, so nothing changes: %s", error, exc_info=not known)
            self.was_successful = False
        else:
            outcome = "Reloaded" if made else "Reloaded, with no change"
            if made:
                self._swap(made)
            for name in failed:
                self._tally.count("load_failures", name)
            self.was_successful = not failed
            log.info("%s; serving %s", outcome, ", ".join(model.name for model in self._current().models))
        self._tally.count("reloads", "ok" if self.was_successful else "failed")

    def _prepare(self, everything: bool, made: list[Snapshot]) -> list[str]:
        """The snapshot goes in `made`, where no future keeps it, and its files, from being dropped later."""
        before, self._loaded = self._loaded, _stamps_of(self._configuration)
        self._configuration = resolve(self._flags)
        # A file's stamp must be older than its reading.
        self._loaded = {
            name: self._loaded.get(name, now) for name, now in _stamps_of(self._configuration).items()
        }
        unchanged = {
            name for name, stamp in self._loaded.items() if not everything and before.get(name) == stamp
        }
        following = NextSnapshot(self._current(), unchanged)
        made += filter(None, [following.make(self._configuration.settings)])
        return following.failed


def _stamps_of(configuration: Configuration) -> _Stamps:
    sources = {entry.source: stamps.of_source(entry.source) for entry in entries(configuration.settings)}
    return sources | {name: stamps.of_file(Path(name)) for name in configuration.files}
