"""The tokenizers being served, by name."""

import logging
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from tokmap.chat.options import ChatOptions
from tokmap.chat.renderer import Renderer
from tokmap.errors import InputError
from tokmap.loading import load
from tokmap.runtime.chats import renderer_of
from tokmap.runtime.model import CompiledModel
from tokmap.server.failure import Failure
from tokmap.server.settings import ModelSettings, Settings

log = logging.getLogger("tokmap")

ANY_NAME = "*"
_NAMED_SOURCE = re.compile(r"(?:([^=]+)=)?(.*)", re.DOTALL)


@dataclass(eq=False)
class Model:
    name: str
    settings: ModelSettings
    compiled: CompiledModel
    # "fallback" if the source had to be compiled at start-up.
    load_path: Literal["binary", "fallback"]
    load_seconds: float
    _cache_counted: tuple[int, int] = (0, 0)

    def __post_init__(self) -> None:
        self.max_length = self.settings.max_model_len or self.compiled.info.max_length
        # The pipeline for callers that stand in for the tokenizer's file.
        self.for_file = self.compiled.side(self.settings.ids_of, self.chat.mode)

    @cached_property
    def for_engine(self) -> CompiledModel:
        """Raises UnsupportedError if the engine's pipeline cannot be reproduced."""
        return self.for_file.engine_side

    @cached_property
    def chat(self) -> ChatOptions:
        settings = self.settings
        return ChatOptions(
            template=settings.chat_template,
            default_kwargs=settings.default_chat_template_kwargs,
            content_format=settings.chat_template_content_format,
            trust_request_template=settings.trust_request_chat_template,
            exclude_tools_when_tool_choice_none=settings.exclude_tools_when_tool_choice_none,
            tokenizer_mode=settings.tokenizer_mode,
            engine_model=settings.engine_model or self.compiled.info.hub_id or self.name,
        )

    @cached_property
    def renderer(self) -> Renderer:
        return renderer_of(self.for_file, self.chat)

    def take_cache_counts(self) -> tuple[int, int]:
        """This process's hits and misses since the last call."""
        before = self._cache_counted
        hits, misses = self._cache_counted = self.compiled.kernels.cache_stats()
        return hits - before[0], misses - before[1]


class Catalog:
    """Iterates over the models in the order given. `aliases` maps further names to a model's name."""

    def __init__(self, settings: Settings) -> None:
        self._by_name: dict[str, Model] = {}
        for source in settings.sources:
            model = _load(source, settings)
            if self._by_name.setdefault(model.name, model) is not model:
                raise InputError(f"two models are named {model.name!r}: name them with NAME=SOURCE")
        self._only = next(iter(self)) if len(self._by_name) == 1 else None
        self.aliases = dict(map(self._read_alias, settings.alias))

    def __iter__(self) -> Iterator[Model]:
        return iter(self._by_name.values())

    def find(self, name: str | None) -> Model:
        if not name and self._only:
            return self._only
        target = name if name in self._by_name else self.aliases.get(name or "", self.aliases.get(ANY_NAME))
        if target:
            return self._by_name[target]
        served = ", ".join([*self._by_name, *self.aliases])
        if not name:
            raise Failure(400, f"`model` is required, since several are served: {served}", "model")
        raise Failure(404, f"The model `{name[:200]}` does not exist. Served: {served}", "model")

    def _read_alias(self, option: str) -> tuple[str, str]:
        alias, _, target = option.partition("=")
        target = target or (self._only.name if self._only else "")
        if target not in self._by_name:
            raise InputError(f"--alias {option}: write ALIAS=NAME, with one of {', '.join(self._by_name)}")
        if alias in self._by_name:
            raise InputError(f"--alias {option}: {alias!r} is already a model's name")
        return alias, target


def _load(argument: str, settings: Settings) -> Model:
    name, source = _NAMED_SOURCE.findall(argument)[0]
    started = time.perf_counter()
    loaded = load(source, revision=settings.revision, progress=log.info)
    seconds = time.perf_counter() - started
    name = name or loaded.name
    if loaded.compiled:
        log.warning(
            "Compiled %s at start-up (fallback) in %.1f s; `tokmap compile` avoids this", name, seconds
        )
    else:
        log.info("Mapped %s (binary) in %.1f ms", name, seconds * 1000)
    return Model(name, settings, loaded.model, "fallback" if loaded.compiled else "binary", seconds)
