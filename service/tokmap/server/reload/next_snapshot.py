"""Makes the snapshot that follows the one being served. It blocks, so it runs on a thread."""

import logging
import os
import time
from pathlib import Path

import msgspec

from tokmap import loading
from tokmap.errors import TokmapError
from tokmap.format.container import LAYOUT_VERSION, TokFile
from tokmap.server import background
from tokmap.server.config.settings import ModelSettings, Settings
from tokmap.server.models.catalog import Catalog, Entry, Model
from tokmap.server.models.snapshot import Snapshot, prepare
from tokmap.server.reload import child

log = logging.getLogger("tokmap")

_RELOADED = (*ModelSettings.__struct_fields__, "sources", "models", "alias", "api_key", "api_key_file")


class NextSnapshot:
    def __init__(self, current: Snapshot, unchanged_sources: set[str]) -> None:
        self._current = current
        self._unchanged_sources = unchanged_sources
        # The names of the models that did not load.
        self.failed: list[str] = []

    def make(self, wanted: Settings) -> Snapshot | None:
        """None if it would be the same."""
        current = self._current
        settings = msgspec.structs.replace(
            current.settings, **{name: getattr(wanted, name) for name in _RELOADED}
        )
        if fixed := [
            name for name in wanted.__struct_fields__ if getattr(wanted, name) != getattr(settings, name)
        ]:
            log.warning("A change to %s takes a restart", ", ".join(fixed))
        models = Catalog(settings, self._load_or_keep)
        if settings == current.settings and list(models) == list(current.models):
            return None
        return Snapshot(settings, models, current.number + 1)

    def _load_or_keep(self, entry: Entry) -> Model | None:
        last_good = self._current.models.loaded_for(entry)
        try:
            return self._load(entry, last_good)
        except (TokmapError, OSError) as error:
            name = last_good.name if last_good else entry.name or Path(entry.source).stem
            outcome = "keeping its last good version" if last_good else "it is not served"
            log.error("Cannot load %s; %s: %s", name, outcome, error)
            self.failed.append(name)
            return last_good

    def _load(self, entry: Entry, last_good: Model | None) -> Model:
        same_settings = last_good is not None and _of_model(last_good.settings) == _of_model(entry.settings)
        if last_good and same_settings and entry.source in self._unchanged_sources:
            return last_good
        started = time.perf_counter()
        path = Path(entry.source)
        if (
            path.suffix == ".tok"
            and path.is_file()
            and TokFile(entry.source).layout_version == LAYOUT_VERSION
        ):
            found = child.Compiled(entry.source, path.stem)
            compiled = loading.open_compiled(path)
        else:
            with child.compiled(entry.source, entry.settings.revision) as found:
                compiled = loading.open_compiled(found.path)
        if last_good and os.path.sameopenfile(last_good.compiled.file.fileno(), compiled.file.fileno()):
            if same_settings:
                return last_good
            compiled = last_good.compiled
        seconds = time.perf_counter() - started
        with background.no_fork:
            path_label = "fallback" if found.was_compiled else "binary"
            model = Model(entry.name or found.name, entry.settings, compiled, path_label, seconds)  # type: ignore[arg-type]
            prepare(model)
        log.info(
            "Loaded %s (%s) in %.1f ms; its digest is %s",
            model.name,
            path_label,
            seconds * 1000,
            model.digest,
        )
        return model


def _of_model(settings: ModelSettings) -> list[object]:
    return [getattr(settings, name) for name in ModelSettings.__struct_fields__]
