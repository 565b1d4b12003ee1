"""A compiled model under one set of options: its two pipelines, and the engine that it follows."""

import copy
from typing import Any, Self

import msgspec

from tokmap import engines
from tokmap.engines.engine import Engine
from tokmap.engines.options import ChatOptions
from tokmap.errors import UnsupportedError
from tokmap.lazy import cached_property
from tokmap.runtime.model import CompiledModel


class Setup:
    # The engine that it follows unless the options name one.
    _usual_engine = "vllm"

    def __init__(self, compiled: CompiledModel, options: ChatOptions, name: str = "") -> None:
        """`name` stands in for the engine's --model, if neither the options nor the file say what that is."""
        self.compiled, self.name = compiled, name
        self.max_length = options.max_model_len or compiled.info.max_length
        engine_model = options.engine_model or compiled.info.hub_id or name
        self.options = msgspec.structs.replace(
            options, max_model_len=self.max_length, engine_model=engine_model
        )
        # The pipeline for callers that stand in for the tokenizer's file.
        self.for_file = compiled.pipeline(options.ids_of, options.tokenizer_mode)
        if options.ids_of == "engine" and options.engine:
            self.for_file = self._engines_pipeline(compiled).pipeline("file")
        self._by_protocol: dict[str, Any] = {self._usual_engine: self}

    @cached_property
    def for_engine(self) -> CompiledModel:
        """Raises UnsupportedError if the engine's pipeline cannot be reproduced."""
        return self._engines_pipeline(self.for_file)

    @cached_property
    def engine(self) -> Engine:
        """It refuses all chats if its pipeline cannot be reproduced."""
        try:
            pipeline = self.for_engine
        except UnsupportedError as error:
            return engines.choose(self.for_file, self.options, self._usual_engine, str(error))
        return engines.choose(pipeline, self.options, self._usual_engine)

    def for_protocol(self, name: str) -> Self:
        """For the routes of the engine of that name, which follow it unless the options name another."""
        if self.options.engine:
            return self
        if name not in self._by_protocol:
            other = copy.copy(self)
            for derived in "for_engine", "engine", "faults":
                vars(other).pop(derived, None)
            other._usual_engine, self._by_protocol[name] = name, other
        return self._by_protocol[name]  # type: ignore[no-any-return]

    @cached_property
    def faults(self) -> list[str]:
        """What is wrong with the model's own templates, if its chats go through them."""
        template = self.options.chat_template
        if template is not None and template not in self.compiled.info.chat_templates:
            return []
        return (
            self.compiled.broken_templates()
            if self.engine.refusal or self.engine.renderer.runs_templates
            else []
        )

    def _engines_pipeline(self, model: CompiledModel) -> CompiledModel:
        kind = engines.engine_class(self.options.engine or self._usual_engine)
        rebuilt = model.pipeline(
            None, kind.tokenizer_mode(model, self.options.tokenizer_mode)
        ).engine_pipeline
        amendments = None if model.is_fixed else kind.amendments(model.settings, rebuilt.settings)
        if amendments is None:
            return rebuilt
        base = model if amendments.splits_as_file else rebuilt
        return base.with_settings(info=rebuilt.info, post_processors=amendments.post_processors)
