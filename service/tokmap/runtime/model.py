"""A compiled model: the one type through which the server, the commands and `Tokenizer` use a .tok file."""

import copy
import dataclasses
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import orjson

from tokmap import _kernels
from tokmap.errors import InputError, UnsupportedError
from tokmap.format import spec_sections
from tokmap.format.container import TokFile, section_name
from tokmap.lazy import cached_property
from tokmap.runtime import postprocess
from tokmap.runtime.costs.worst_case import Costs, worst_case
from tokmap.spec import ENGINE, MAX_IDS, MISTRAL, Ids, ModelInfo, Spec

if TYPE_CHECKING:
    from tokmap.chat.renderer import Prompt


class CompiledModel:
    """It trusts its arguments' types. `loading` opens one, and `encoding` pairs, cuts and pads its ids."""

    def __init__(self, file: TokFile, cache: bool, pipeline: str = "") -> None:
        self.file, self.cache, self.is_rebuilt, self._pipeline = file, cache, file.is_rebuilt, pipeline
        self._opened_pipelines: dict[str, CompiledModel] = {}
        self._tokenizer_mode = "auto"
        # Whether every caller gets this pipeline.
        self.is_fixed = bool(pipeline)
        self._layouts: dict[tuple[bool, bool], list[postprocess.Part]] = {}
        with spec_sections.trusting(file, "tables"):
            self.plan: dict[str, Any] = orjson.loads(file.view(section_name(pipeline, "plan")))
            self.kernels = _kernels.Kernels(file.image, file.sections, self.plan, cache)
            # Whether the kernels can add the post-processor's ids themselves.
            self.kernels_add_specials: bool = self.plan["plain_template"]

    @cached_property
    def settings(self) -> spec_sections.Components:
        return spec_sections.read_settings(self.file, self._pipeline)

    @cached_property
    def engine_pipeline(self) -> "CompiledModel":
        """The pipeline for chats and engines' routes. Raises UnsupportedError if it cannot be reproduced."""
        if self.is_fixed:
            return self
        mistral, engine, mode = self.info.mistral, self.info.engine, self._tokenizer_mode
        if mistral and mistral.weights is None and mode == "auto":
            raise UnsupportedError(
                "the model's folder has Mistral's own tokenizer file, but neither weights nor configs to "
                "tell whether the engine uses it; give --tokenizer-mode mistral or hf, or copy the "
                "folder's config.json and params.json too"
            )
        native = mistral is not None and (mode == MISTRAL or (mode == "auto" and mistral.weights))
        facts = mistral if native else engine
        if facts and facts.refusal:
            raise UnsupportedError(
                f"the engine's ids are not supported for this model: {facts.refusal}. "
                "--ids-of file gives the ids of its tokenizer file, which may differ"
            )
        if not native and engine.tokenizer_class == "CodeLlamaTokenizer":
            return self._infilling
        return self._open_pipeline(MISTRAL if native else ENGINE)

    def pipeline(self, ids_of: str | None, tokenizer_mode: str = "auto") -> "CompiledModel":
        """A model that gives every caller the "file"'s or the "engine"'s ids, or with None each its own."""
        if ids_of not in (None, "file", ENGINE):
            raise InputError(f"ids_of must be 'file' or 'engine', not {ids_of!r}", "ids_of")
        if ids_of is None and tokenizer_mode == self._tokenizer_mode:
            return self
        if ids_of == ENGINE:
            return self.pipeline(None, tokenizer_mode).engine_pipeline.pipeline("file")
        view = copy.copy(self)
        vars(view).pop("engine_pipeline", None)
        view._tokenizer_mode, view.is_fixed = tokenizer_mode, self.is_fixed or ids_of == "file"
        return view

    def with_settings(self, **changed: Any) -> "CompiledModel":
        """On the same tables, with another `info` or other `post_processors`. Every caller gets it."""
        view = copy.copy(self)
        for name in "engine_pipeline", "reserved_lengths", "role_to_id":
            vars(view).pop(name, None)
        view.settings, view.is_fixed, view._layouts = dataclasses.replace(self.settings, **changed), True, {}
        view.kernels_add_specials &= view.layout(False, True) == self.layout(False, True)
        return view

    @cached_property
    def digest(self) -> str:
        """Twelve hex digits. Files with equal digests give equal ids, for texts and for chats."""
        return spec_sections.digest(self.file)

    def broken_templates(self) -> list[str]:
        """A sentence for each of the model's chat templates that no chat could go through."""
        templates = {f"the chat template {name!r}": text for name, text in self.info.chat_templates.items()}
        if self.info.processor_template is not None:
            templates["the processor's chat template"] = self.info.processor_template
        faults = {name: _fault_of(text) for name, text in templates.items()}
        return [f"{name} is broken: {fault}" for name, fault in faults.items() if fault]

    @property
    def info(self) -> ModelInfo:
        return self.settings.info

    @property
    def vocab_size(self) -> int:
        return self.kernels.vocab_size

    @cached_property
    def role_to_id(self) -> Mapping[str, int]:
        ids = {role: self.token_to_id(token) for role, token in self.info.roles.items()}
        return MappingProxyType({role: id for role, id in ids.items() if id is not None})

    @cached_property
    def costs(self) -> Costs:
        return worst_case(self.kernels, self.plan)

    @cached_property
    def token_widths(self) -> Any:
        """For `_kernels.follow_ids`."""
        return _kernels.measure_ids(self.kernels)

    @cached_property
    def unusual_kinds(self) -> dict[int, str]:
        """By id: "special", "added" or "unknown"."""
        kinds = {token.id: "special" if token.special else "added" for token in self.settings.added_tokens}
        unknown = self.plan["model"].get("unknown")
        return kinds if unknown is None else kinds | {unknown: "unknown"}

    def read_spec(self) -> Spec:
        return spec_sections.read_spec(self.file, self._pipeline)

    def token_to_id(self, token: str) -> int | None:
        if token in self._added_ids:
            return self._added_ids[token]
        return self.kernels.find_token(token.encode(errors="surrogatepass"))

    def id_to_token(self, id: int) -> str | None:
        return self.kernels.id_to_token(id) if 0 <= id < MAX_IDS else None

    def encode(
        self,
        text: "str | bytes | Prompt",
        add_special_tokens: bool = True,
        parse_special_tokens: bool = True,
    ) -> Ids:
        if self.kernels_add_specials:
            return self.kernels.encode(text, add_special_tokens, parse_special_tokens)
        ids = self.kernels.encode(text, False, parse_special_tokens)
        return postprocess.joined(self.layout(False, bool(add_special_tokens)), [ids])

    def decode(self, ids: Iterable[int], skip_special_tokens: bool = True) -> str:
        return self.kernels.decode(ids, skip_special_tokens)

    def layout(self, pair: bool, add_special_tokens: bool) -> list[postprocess.Part]:
        key = pair, add_special_tokens
        if key not in self._layouts:
            with spec_sections.trusting(self.file, "settings"):
                self._layouts[key] = postprocess.layout(self.settings.post_processors, *key)
        return self._layouts[key]

    @cached_property
    def reserved_lengths(self) -> list[int]:
        """The room that truncation leaves for special tokens, around one text and around a pair."""
        with spec_sections.trusting(self.file, "settings"):
            return [
                postprocess.reserved_length(self.settings.post_processors, pair) for pair in (False, True)
            ]

    def describe(self) -> dict[str, Any]:
        with spec_sections.trusting(self.file, "tables"):
            return {
                "model": self.plan["model"]["kind"],
                "vocab_size": self.vocab_size,
                "added_tokens": len(self.settings.added_tokens),
                "split": self.plan["split"],
                "uses_regex": self.kernels.uses_regex,
                "simd": _kernels.simd_in_use(),
                "format_version": self.file.format_version,
                "layout_version": self.file.layout_version,
                "bytes": len(self.file.image),
                "sections": {name: size for name, (_, size) in self.file.sections.items()},
            }

    def _open_pipeline(self, pipeline: str) -> "CompiledModel":
        if pipeline not in spec_sections.pipelines(self.file):
            return self
        if pipeline not in self._opened_pipelines:
            self._opened_pipelines[pipeline] = CompiledModel(self.file, self.cache, pipeline)
        return self._opened_pipelines[pipeline]

    @cached_property
    def _infilling(self) -> "CompiledModel":
        """The engine's pipeline, with kernels of its own even where its tables are the file's."""
        from tokmap.runtime.infilling import Infilling

        has_own = ENGINE in spec_sections.pipelines(self.file)
        model = CompiledModel(self.file, self.cache, ENGINE if has_own else "")
        model.is_fixed = True
        if marker := model.info.roles.get("fill"):
            model.kernels.rewrite = Infilling(model.kernels, marker, model.role_to_id)
        return model

    @cached_property
    def _added_ids(self) -> dict[str, int]:
        return {token.content: token.id for token in self.settings.added_tokens}


def _fault_of(template: str) -> str | None:
    from tokmap.chat.renderers.jinja.template import configured

    try:
        configured(template)
    except InputError as error:
        return str(error)
    return None if template.strip("\ufeff \t\r\n") else "it is empty"
