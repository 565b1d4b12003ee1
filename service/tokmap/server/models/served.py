"""Owns the current `Snapshot` of models and settings: it loads the first, and decides when to reload."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from time import monotonic

from tokmap.engines.live import Published
from tokmap.errors import TokmapError
from tokmap.server import background
from tokmap.server.config.configuration import Configuration, resolve
from tokmap.server.models.catalog import entries
from tokmap.server.models.compiling import Compiler
from tokmap.server.models.next_snapshot import NextSnapshot
from tokmap.server.models.snapshot import Snapshot, first_snapshot

log = logging.getLogger("tokmap")

# A change counts once it has been seen twice, so that a folder that is being copied is left to settle.
_LOOK_SECONDS = 0.5
# A failed reload is tried again when a file changes, and also after a pause that doubles each time.
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 2, 60


class Served:
    """Read `snapshot` anew for each request, and keep it no longer. `settings` are those of the start."""

    def __init__(self, configuration: Configuration) -> None:
        self.settings, self._flags, self._watch, _ = self._configuration = configuration
        # By an engine's URL.
        self._learned: dict[str, Published] = {}
        self._loading = asyncio.Lock()
        self._replacing: Callable[[], AbstractContextManager[None]] = contextlib.nullcontext
        stamps = [(entry, self._watch.note_source(entry.source)) for entry in entries(self.settings)]
        self.snapshot = first_snapshot(self.settings)
        for model, (entry, stamp) in zip(self.snapshot.models, stamps, strict=True):
            model.loaded_from = entry.source, stamp
        # What the last reload could not load: a line for the log, by the model's name or "" for the config.
        self.failures: dict[str, str] = {}
        self._compiler = Compiler()
        self._asked = asyncio.Event()
        # Not a future's result, which would keep a snapshot's files mapped after it has been replaced.
        self._next: Snapshot | None = None

    def reload_soon(self) -> None:
        """Reads everything again, also what does not seem to have changed, such as a Hub id."""
        self._asked.set()

    def given(self, url: str) -> Collection[str]:
        """The names of the settings that the operator gave for the model that follows this engine."""
        return self._configuration.given.get(url, ())

    async def adopt(self, url: str, learned: Published) -> str | None:
        """Serves a model as its engine has it, without reading the config again. Says why not."""
        if self._learned.get(url) != learned:
            failures, _ = await self._load(self._learned | {url: learned}, reads_files=False)
            if failure := next(
                (line for line in failures.values() if line not in self.failures.values()), None
            ):
                return failure
            self._learned[url] = learned
        if self.snapshot.models.following(url) is None:
            return f"The model of the engine at {url} is neither a Hub id nor a folder here: give its source"
        return None

    def close(self) -> None:
        self._compiler.stop()

    async def keep_current(
        self, replacing: Callable[[], AbstractContextManager[None]], count: Callable[[str, str], None]
    ) -> None:
        """Reloads until cancelled. A snapshot is replaced inside `replacing`; `count` is for metrics."""
        self._replacing = replacing
        pause, retry_at = _FIRST_PAUSE_SECONDS, 0.0
        while True:
            is_retry = await self._wait_for_cause(retry_at)
            before = self.failures
            self.failures, has_changed = await self._load(self._learned, reads_files=True)
            outcome = "Reloaded" if has_changed else "Reloaded, with no change"
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS) if is_retry else _FIRST_PAUSE_SECONDS
            retry_at = monotonic() + pause
            for name, line in self.failures.items():
                if not is_retry or before.get(name) != line:
                    log.error("%s", line)
            # A retry that fails is the same failure still.
            if is_retry and self.failures:
                continue
            for name in filter(None, self.failures):
                count("load_failures", name)
            count("reloads", "failed" if self.failures else "ok")
            if "" not in self.failures:
                log.info("%s; serving %s", outcome, ", ".join(model.name for model in self.snapshot.models))

    async def _wait_for_cause(self, retry_at: float) -> bool:
        """Whether the only cause to reload is that the last reload failed."""
        seen = None
        while True:
            looks = self.settings.watch or self.failures
            try:
                await asyncio.wait_for(self._asked.wait(), _LOOK_SECONDS if looks else None)
            except TimeoutError:
                # On a thread, as a network file system can be slow.
                before, seen = seen, await asyncio.wrap_future(background.start(self._watch.look))
                if seen == before != self._watch.stamps:
                    return not self.settings.watch
                if seen == before and self.failures and monotonic() > retry_at:
                    return True
            else:
                self._asked.clear()
                for model in self.snapshot.models:
                    model.loaded_from = model.loaded_from[0], None
                return False

    async def _load(self, learned: dict[str, Published], *, reads_files: bool) -> tuple[dict[str, str], bool]:
        """What failed, and whether the snapshot was replaced."""
        async with self._loading:
            failed = await asyncio.wrap_future(
                background.start(lambda: self._load_next(learned, reads_files))
            )
            if not self._next:
                return failed, False
            with self._replacing():
                self.snapshot, self._next = self._next, None
            return failed, True

    def _load_next(self, learned: dict[str, Published], reads_files: bool) -> dict[str, str]:
        failed: dict[str, str] = {}
        try:
            wanted = resolve(self._flags, self._watch) if reads_files else self._configuration
            upcoming = NextSnapshot(self.snapshot, wanted, self._compiler, learned, reads_files=reads_files)
            failed = upcoming.failed
            self._next, self._configuration = upcoming.make(), wanted
        except Exception as error:
            if not isinstance(error, TokmapError | OSError):
                log.exception("Unexpected error in a reload")
            failed[""] = f"Cannot reload, so nothing changes: {error}"
        return failed
