"""Readers: every supported format, recognised by content, gives the same Spec."""

import gc
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Annotated

from msgspec import Meta

from tokmap.errors import SourceError, UnsupportedError
from tokmap.sources import equivalence, mistral, vocabulary
from tokmap.sources.documents import checked, reading, strict_json
from tokmap.sources.formats import (
    detect,
    flat,
    gguf,
    ranks,
    sentencepiece,
    tekken,
    tokenizer_json,
    word_lists,
)
from tokmap.sources.locate import file_names
from tokmap.sources.locate.cache import code_digest
from tokmap.sources.locate.origin import Origin, locate
from tokmap.sources.transformers import auto, engine, length, processor, roles, stored
from tokmap.sources.transformers.classes import CLASSES
from tokmap.sources.transformers.config import Config
from tokmap.sources.transformers.names.class_names import class_name
from tokmap.sources.transformers.vocabularies import VOCABULARIES
from tokmap.spec import ENGINE, MISTRAL, NO_OPTIONS, CompileOptions, EngineInfo, MistralInfo, ModelInfo, Spec

Source = str | os.PathLike[str]


_OPTION_FORMATS = {"pattern": "tiktoken", "special_tokens": "tiktoken", "config": "flat"}


def read(
    source: Source,
    *,
    revision: str | None = None,
    pattern: str | None = None,
    special_tokens: Mapping[str, int] | None = None,
    config: Source | None = None,
    max_length: int | None = None,
) -> Spec:
    """The Spec of a file, a model folder or a Hub id. Raises SourceError or UnsupportedError."""
    return read_origin(locate(source, revision), CompileOptions(max_length, pattern, special_tokens, config))


@contextmanager
def _without_collection() -> Iterator[None]:
    """The collector would walk a parsed file's many lists again and again, for a third of the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_without_collection()
def read_origin(origin: Origin, options: CompileOptions = NO_OPTIONS) -> Spec:
    checked(Annotated[int, Meta(gt=0, lt=2**32)] | None, options.max_length, "max_length")
    checked(Annotated[str, Meta(min_length=1)] | None, options.pattern, "pattern")
    checked(dict[Annotated[str, Meta(min_length=1)], int] | None, options.special_tokens, "special_tokens")
    with reading(origin.label):
        found, config = examine(origin)
        with reading(found.name if len(origin.files) > 1 or origin.folder else None):
            for option, needed in _OPTION_FORMATS.items():
                if getattr(options, option) is not None and found.source_format != needed:
                    raise SourceError(
                        f"is in the {found.source_format} format; {option} is for {needed} files"
                    )
            spec = _read(found, origin, config, options)
            bare = None
            if not follows_transformers(found, config) or options.special_tokens is not None:
                bare = replace(spec)
                _apply_configs(spec, config)
        if config.model or config.settings:
            rebuilt = found.source_format in ("tokenizer.json", "tekken")
            engine.attach(spec, bare if rebuilt else None, found, config, origin.hub_id)
        else:
            stored.restore_engine(spec)
        _add_mistral(spec, found, origin, config)
        if origin.folder:
            processor.describe(config, spec.info)
            derived = length.derive(config, mistral_weights=bool(origin.has_mistral_weights))
            spec.info.max_length = derived or spec.info.max_length
    # With these options the user has said how the file is read.
    if origin.around and options.pattern is None and options.special_tokens is None:
        _add_folder(spec, origin.around)
    info = spec.info
    info.max_length, info.hub_id = options.max_length or info.max_length, origin.hub_id or info.hub_id
    info.source_format, info.source_digest, info.code_digest = (
        found.source_format,
        origin.digest,
        code_digest(),
    )
    # A path would mean nothing on another machine.
    info.options = replace(options) if options.config is None else None
    return spec


def examine(origin: Origin) -> tuple[detect.Found, Config]:
    """The file that defines the tokens, and the configs beside it."""
    config = _config(origin)
    chosen = VOCABULARIES.get(class_name(config) or "")
    name = detect.choose(origin, chosen.file if chosen else None)
    with reading(name if len(origin.files) > 1 or origin.folder else None):
        return detect.identify(name, origin.files[name]), config


def _config(origin: Origin) -> Config:
    configs = {name: data for name, data in origin.files.items() if name not in origin.vocabularies}
    for name, data in configs.items():
        if data.strip() or name.endswith(".json"):
            with reading(name):
                detect.check_content(data)
    return Config(configs)


def follows_transformers(found: detect.Found, config: Config) -> bool:
    """Whether the configs, and not the file's own makers, say how it is read."""
    if found.source_format == "tiktoken":
        return bool(config.settings) and found.name.endswith(file_names.MODEL_SUFFIX)
    return found.source_format in ("sentencepiece", "vocab.txt", "vocab.json")


def merges_file(origin: Origin) -> bytes:
    for name, data in origin.vocabularies.items():
        if file_names.is_merges(name):
            with reading(name):
                detect.check_content(data)
            return data
    raise SourceError("is a vocabulary without merges; it needs its merges.txt beside it")


def _add_folder(spec: Spec, folder: Origin) -> None:
    """Gives a file's own pipeline the configs beside it, and the pipelines that an engine makes of them."""
    with reading(folder.label):
        _config(folder)
    try:
        whole = read_origin(folder)
    except (SourceError, UnsupportedError) as error:
        spec.info.engine = EngineInfo(refusal=str(error))
        return
    engines = whole.pipelines.pop(ENGINE, None) or replace(whole, pipelines={})
    known = vocabulary.all_ids(spec)
    roles = {role: token for role, token in whole.info.roles.items() if token in known}
    spec.info = replace(whole.info, roles=roles, mistral=whole.info.mistral or spec.info.mistral)
    spec.pipelines |= whole.pipelines
    if not spec.info.engine.refusal:
        spec.info.engine.differences = equivalence.reconcile(spec, engines)
        if spec.info.engine.differences:
            spec.pipelines[ENGINE] = engines


def _add_mistral(spec: Spec, found: detect.Found, origin: Origin, config: Config) -> None:
    own = found.source_format == "tekken" or (
        found.source_format == "sentencepiece"
        and (file_names.mistral_version(found.name) or config.model_type in ("mistral", "mixtral"))
    )
    if not own and not origin.mistral:
        return
    name, data = origin.mistral or (found.name, found.data)
    try:
        with reading(name):
            file = found if name == found.name else detect.identify(name, data)
            spec.pipelines[MISTRAL], spec.info.mistral = mistral.read(
                file, weights=origin.has_mistral_weights
            )
    except (SourceError, UnsupportedError) as error:
        spec.info.mistral = MistralInfo(0, origin.has_mistral_weights, refusal=str(error))


def _read(found: detect.Found, origin: Origin, config: Config, options: CompileOptions) -> Spec:
    match found.source_format:
        case "sentencepiece" if config.architectures[:1] == ["ErgoForCausalLM"]:
            # vLLM gives its file to SentencePiece's own library, and adds no BOS.
            spec = mistral.with_controls(sentencepiece.parse(found.data))
            return replace(spec, post_processors=[], parses_special_tokens=False, info=config.info())
        case "sentencepiece":
            return auto.read(found.source_format, sentencepiece.parse(found.data), config)
        case "vocab.txt":
            return auto.read(found.source_format, word_lists.word_list(found.data), config)
        case "vocab.json":
            return auto.read(
                found.source_format, word_lists.merge_list(found.document, merges_file(origin)), config
            )
        case "tiktoken":
            tokens = ranks.parse(found.data)
            if follows_transformers(found, config) and options.special_tokens is None:
                return auto.read_ranks(tokens, config, options.pattern)
            spec = ranks.read(tokens, ranks.encoding(tokens, options.pattern, options.special_tokens))
            if origin.variant and options.special_tokens is None:
                ranks.add_variant(spec, origin.variant)
        case "gguf":
            spec = gguf.read(found.data)
        case "tekken":
            spec = tekken.read(found.document)
        case "flat":
            spec = _read_flat(flat.parse(found.data), options.config)
        case _:
            spec = tokenizer_json.read(found.data, found.document)
    return spec


def _apply_configs(spec: Spec, config: Config) -> None:
    unstated = ModelInfo()
    for name, value in vars(config.info()).items():
        if value != getattr(unstated, name):
            setattr(spec.info, name, value)
    chosen = CLASSES.get(class_name(config) or "")
    roles.extend(spec, config, chosen.roles if chosen else {})


def _read_flat(file: flat.Flat, config: Source | None) -> Spec:
    """The rest of the pipeline is in the file's config string, or in `config`, which may be any source."""
    origin = Origin("its config", {"config": file.config}) if config is None else locate(config)
    if origin.folder is None and len(origin.files) == 1:
        (data,) = origin.files.values()
        with reading(origin.label):
            document = strict_json(data) if data.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{") else {}
        model = document.get("model")
        if isinstance(model, dict) and "vocab" not in model:
            return flat.with_pipeline(file, document)
        if config is None and not isinstance(model, dict):
            raise SourceError(
                "is a flat file with no config, so it lacks the model type, the merges or scores, "
                "the normalizer and the pre-tokenizer; name the tokenizer.json, folder or Hub id that it "
                "was made from with --config"
            )
    return flat.completed(file, read_origin(origin))
