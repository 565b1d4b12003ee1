"""Loads the settings and models for a reload, as a new `Snapshot`. It blocks, so it runs on a thread."""

import logging
import os
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from msgspec.structs import replace

from tokmap import loading
from tokmap.engines.live import Published
from tokmap.errors import InputError, TokmapError
from tokmap.format.container import TokFile
from tokmap.server import background
from tokmap.server.config.configuration import Configuration
from tokmap.server.config.settings import ModelSettings
from tokmap.server.models.catalog import Catalog, Entry, Model
from tokmap.server.models.compiling import Compiler
from tokmap.server.models.snapshot import Snapshot

log = logging.getLogger("tokmap")

_RELOADED = (*ModelSettings.__struct_fields__, "sources", "models", "alias", "api_key", "api_key_file")


class NextSnapshot:
    def __init__(
        self,
        current: Snapshot,
        wanted: Configuration,
        compiler: Compiler,
        learned: Mapping[str, Published],
        *,
        reads_files: bool = True,
    ) -> None:
        """`learned` is by an engine's URL. Without `reads_files`, a source that is open is not read again."""
        self._reads_files = reads_files
        # A flag that the operator gave wins.
        self._learned = {
            url: replace(each, settings={name: each.settings[name] for name in each.settings.keys() - given})
            for url, given in wanted.given.items()
            if (each := learned.get(url))
        }
        self._current, self._wanted, self._compiler = current, wanted, compiler
        # For each model that did not load, by its name, the line for the log.
        self.failed: dict[str, str] = {}

    def make(self) -> Snapshot | None:
        """None if it would be the same."""
        current, wanted = self._current, self._wanted.settings
        if current.keys and not wanted.api_key:
            raise InputError("no API key would be left, and opening the server to all takes a restart")
        settings = replace(current.settings, **{name: getattr(wanted, name) for name in _RELOADED})
        if fixed := _differences(wanted, settings, wanted.__struct_fields__):
            log.warning("A change to %s takes a restart", ", ".join(fixed))
        models, old = Catalog(settings, self._load_or_keep, self._learned), current.models
        if (settings, [*models], models.aliases) == (current.settings, [*old], old.aliases):
            return None
        return Snapshot(settings, models, current.number + 1)

    def _load_or_keep(self, entry: Entry) -> Model | None:
        last_good = self._current.models.loaded_for(entry)
        is_open = not self._reads_files and last_good and last_good.loaded_from[0] == entry.source
        stamp = (
            last_good.loaded_from[1]
            if last_good and is_open
            else self._wanted.watch.note_source(entry.source)
        )
        loaded_from = entry.source, stamp
        if last_good and last_good.loaded_from == loaded_from and _has_settings(last_good, entry):
            return last_good
        try:
            model = self._load(entry, last_good, bool(is_open))
        except (TokmapError, OSError) as error:
            name = last_good.name if last_good else entry.name or Path(entry.source).stem
            outcome = "keeping its last good version" if last_good else "it is not served"
            self.failed[name] = f"Cannot load {name}; {outcome}: {error}"
            return last_good
        model.loaded_from = loaded_from
        return model

    def _load(self, entry: Entry, last_good: Model | None, is_open: bool) -> Model:
        started = time.perf_counter()
        if last_good and is_open:
            loaded = loading.Loaded(last_good.compiled, last_good.name, last_good.load_path == "fallback")
        else:
            loaded = self._compiler.load(entry.source, entry.settings.revision)
        if last_good and _is_same_file(last_good.compiled.file, loaded.model.file):
            if _has_settings(last_good, entry):
                return last_good
            loaded = loaded._replace(model=last_good.compiled)
        seconds = time.perf_counter() - started
        with background.no_fork:
            model = Model(entry, loaded, seconds)
            if model.faults and last_good and not last_good.faults:
                raise InputError(model.faults[0])
            model.prepare()
        line = "Loaded %s (%s) in %.1f ms; its digest is %s"
        log.info(line, model.name, model.load_path, seconds * 1000, model.digest)
        return model


def _has_settings(model: Model, entry: Entry) -> bool:
    return not _differences(model.settings, entry.settings, ModelSettings.__struct_fields__)


def _differences(one: ModelSettings, other: ModelSettings, names: Iterable[str]) -> list[str]:
    return [name for name in names if getattr(one, name) != getattr(other, name)]


def _is_same_file(one: TokFile, other: TokFile) -> bool:
    return one.checksum == other.checksum and os.path.sameopenfile(one.fileno(), other.fileno())
