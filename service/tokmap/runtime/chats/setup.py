"""A compiled model under one set of options: its two pipelines, and the engine that it follows."""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any, Self

import msgspec
from xxhash import xxh3_64_hexdigest

from tokmap import engines
from tokmap.engines.engine import Engine
from tokmap.engines.options import ChatOptions
from tokmap.errors import InputError, UnsupportedError
from tokmap.lazy import cached_property
from tokmap.runtime.model import CompiledModel

_IN_DIGEST = {*ChatOptions.__struct_fields__} - {"trust_request_chat_template"}


class Setup:
    # The engine that it follows unless the options name one.
    _usual_engine = "vllm"

    def __init__(self, compiled: CompiledModel, options: ChatOptions, name: str = "") -> None:
        """`name` stands in for the engine's --model, if neither the options nor the file say what that is."""
        self.compiled, self.name, self._given = compiled, name, options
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

    @cached_property
    def digest(self) -> str:
        """The file's own, as `inspect` shows it, unless an option changes the ids."""
        given, usual, own = self._given, ChatOptions(), self.compiled.digest
        changed = {
            name: getattr(given, name) for name in _IN_DIGEST if getattr(given, name) != getattr(usual, name)
        }
        if not changed:
            return own
        return xxh3_64_hexdigest(msgspec.json.encode([own, changed], order="sorted"))[: len(own)]

    def warm_up(self) -> None:
        """Checks the options, and does ahead what the first request would."""
        self._check_template()
        self.engine.warm_up()
        pipelines = [self.for_file]
        with contextlib.suppress(UnsupportedError):
            pipelines.append(self.for_engine)
        for pipeline in pipelines:
            pipeline.costs  # noqa: B018 - worked out once
            pipeline.encode("", add_special_tokens=False)

    def caveats(self) -> Iterator[str]:
        """A sentence for each thing that the model cannot do, or not well."""
        name, engine, rebuilt = self.name, self.engine, self.compiled.info.engine
        yield from (f"Chats for {name} will fail, since {fault}" for fault in self.faults)
        if engine.refusal:
            yield f"Chats for {name} are {engine.describe()}"
        elif self.options.chat_template is not None and not engine.renderer.runs_templates:
            yield (
                f"Chats for {name} pass over --chat-template, as the engine does for its {engine.describe()} "
                "format. If the engine has --tokenizer-mode hf, give tokmap that too"
            )
        if not engine.refusal and (why := engine.unchecked()):
            yield f"Chats for {name} are unchecked: {why}"
        if self.options.ids_of == "file" and rebuilt and (rebuilt.differences or rebuilt.refusal):
            yield f"With --ids-of file, chats and vLLM's routes for {name} may not get the engine's ids"
        if self.compiled.kernels.uses_regex:
            yield f"{name} has a pattern that runs in the regex library, slowly and only in workers"

    def _check_template(self) -> None:
        """A mistyped path is a valid template, which would turn every chat into the same few tokens."""
        template = self.options.chat_template
        if template is None or template in self.compiled.info.chat_templates:
            return
        if "{{" not in template and "{%" not in template:
            raise InputError(
                f"--chat-template {template[:200]!r} is not a file, Jinja, or the name of a stored template"
            )
        from tokmap.chat.renderers.jinja.template import configured

        configured(template)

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
