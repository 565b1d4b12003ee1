"""The tokenizers being served, by name."""

import logging
import mmap
import operator
import time
from collections.abc import Callable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

import msgspec

from tokmap.engines.live import Published, is_glob
from tokmap.engines.requests.errors import Failure
from tokmap.errors import InputError
from tokmap.loading import Loaded, load
from tokmap.runtime.chats.setup import Setup
from tokmap.server.config.configuration import NAMED_SOURCE
from tokmap.server.config.settings import ModelSettings, Settings
from tokmap.server.models import tenants

log = logging.getLogger("tokmap")

ANY_NAME = "*"
_LONGEST_NAME = 4096


class Model(Setup):
    # Its source, and the stamp of that source's files just before they were read.
    loaded_from: tuple[str, object] = ("", None)
    cache_reported = 0, 0

    def __init__(self, entry: "Entry", loaded: Loaded, load_seconds: float) -> None:
        super().__init__(loaded.model, entry.settings, entry.name or loaded.name)
        self.settings, self.load_seconds = entry.settings, load_seconds
        # "fallback" if the source had to be compiled at start-up.
        self.load_path: Literal["binary", "fallback"] = "fallback" if loaded.compiled else "binary"

    def prepare(self) -> None:
        """Before the workers are forked."""
        self.warm_up()
        for caveat in self.caveats():
            log.warning("%s", caveat)

    def take_cache_counts(self) -> tuple[int, int]:
        """This process's hits and misses that have not been reported, as far as they may be."""
        totals = self.cache_totals()
        counts = tenants.disclosed(*map(operator.sub, totals, self.cache_reported))
        if counts:
            self.cache_reported = totals
        return counts or (0, 0)

    def cache_totals(self) -> tuple[int, int]:
        kernels = {self.for_file.kernels, vars(self).get("for_engine", self.for_file).kernels}
        hits, misses = map(sum, zip(*(each.cache_stats() for each in kernels), strict=True))
        return hits, misses


class Entry(NamedTuple):
    """A model as the operator asks for it. Without a name, it has its source's."""

    name: str | None
    source: str
    settings: ModelSettings
    aliases: tuple[str, ...] = ()
    # The names that its live engine serves, which are aliases where no other model has them.
    engines_names: tuple[str, ...] = ()


def entries(settings: Settings, learned: Mapping[str, Published] = {}) -> list[Entry]:
    """`learned` is by an engine's URL. A model without a source is left out until its engine names one."""
    named = (NAMED_SOURCE.findall(argument)[0] for argument in settings.sources)
    asked = [
        *(Entry(name or None, source, settings) for name, source in named),
        *(Entry(name, model.source, model, model.aliases) for name, model in settings.models.items()),
    ]
    completed = (_completed(entry, learned.get(entry.settings.engine_url or "")) for entry in asked)
    return [entry for entry in completed if entry.source]


def _completed(entry: Entry, learned: Published | None) -> Entry:
    if learned is None:
        return entry
    name = entry.name if entry.name or entry.source else next(iter(learned.names), None)
    settings = msgspec.structs.replace(entry.settings, **learned.settings)
    return Entry(name, entry.source or learned.source or "", settings, entry.aliases, learned.names)


def load_entry(entry: Entry) -> Model:
    started = time.perf_counter()
    loaded = load(entry.source, revision=entry.settings.revision, progress=log.info)
    seconds = time.perf_counter() - started
    name = entry.name or loaded.name
    if loaded.compiled:
        log.warning(
            "Compiled %s at start-up (fallback) in %.1f s; `tokmap compile` avoids this", name, seconds
        )
    else:
        log.info("Mapped %s (binary) in %.1f ms", name, seconds * 1000)
    return Model(entry, loaded, seconds)


class Catalog:
    """Iterates over the models in the order given. `aliases` maps names, or globs, to a model's name."""

    def __init__(
        self,
        settings: Settings,
        load: Callable[[Entry], Model | None] = load_entry,
        learned: Mapping[str, Published] = {},
    ) -> None:
        self._by_name: dict[str, Model] = {}
        # By its name if it has one, else by its source.
        self._by_entry: dict[str, Model] = {}
        aliases = [alias.partition("=")[::2] for alias in settings.alias]
        engines_names = []
        for entry in entries(settings, learned):
            if model := load(entry):
                if self._by_name.setdefault(model.name, model) is not model:
                    raise InputError(f"two models are named {model.name!r}: name them with NAME=SOURCE")
                self._by_entry[entry.name or entry.source] = model
                aliases += [(alias, model.name) for alias in entry.aliases]
                engines_names += [(name, model.name) for name in entry.engines_names]
        # Whether an engine has yet to name a model.
        is_waiting = (
            len(self._by_name) < len(settings.sources) + len(settings.models) and settings.engine_keys()
        )
        if not self._by_name and not is_waiting:
            raise InputError("there is no model to serve: give a source, or a config file with [models.NAME]")
        self._only = next(iter(self)) if len(self._by_name) == 1 and not is_waiting else None
        self.aliases: dict[str, str] = {}
        for alias, target in aliases:
            name = target or (self._only.name if self._only else "")
            if name in self._by_name or not is_waiting:
                self._add_alias(alias, name)
        for alias, name in engines_names:
            if alias not in self._by_name:
                self.aliases.setdefault(alias, name)
        # For each model that follows an engine, a byte that all processes share. `following` says what for.
        self.attention = {model.name: mmap.mmap(-1, 1) for model in self if model.settings.engine_url}
        self._by_any_name = self._by_name | {
            alias: self._by_name[name] for alias, name in self.aliases.items()
        }
        # The longer glob is the more particular.
        self._globs = sorted(filter(is_glob, self.aliases), key=len, reverse=True)

    def __iter__(self) -> Iterator[Model]:
        return iter(self._by_name.values())

    def loaded_for(self, entry: Entry) -> Model | None:
        return self._by_entry.get(entry.name or entry.source)

    def following(self, url: str) -> Model | None:
        return next((model for model in self if model.settings.engine_url == url), None)

    def check_any(self) -> None:
        if not self._by_name:
            raise Failure(503, "No model is served yet: the engine has to name it first. /engine says more")

    def find(self, name: str | None) -> Model:
        if not name and self._only:
            return self._only
        if model := self._by_any_name.get(name or ""):
            return model
        for glob in self._globs:
            if fnmatchcase((name or "")[:_LONGEST_NAME], glob.replace("[", "[[]")):
                return self._by_any_name[glob]
        self.check_any()
        served = ", ".join(self._by_any_name)
        if not name:
            message = f"`model` is required, since several are served: {served}"
            raise Failure(400, message, "model", "unknown_model")
        message = f"The model `{name[:200]}` does not exist. Served: {served}"
        raise Failure(404, message, "model", "unknown_model")

    def _add_alias(self, alias: str, target: str) -> None:
        if target not in self._by_name:
            raise InputError(f"--alias {alias}: write ALIAS=NAME, with one of {', '.join(self._by_name)}")
        if alias in self._by_name:
            raise InputError(f"the alias {alias!r} is already a model's name")
        self.aliases[alias] = target
