"""The engine's pipeline of a tokenizer that was stored without it, as in a flat file.

Such a file keeps the tokenizer's config, so the class can be run again on its vocabulary.
"""

import math
from dataclasses import replace
from typing import Any

import orjson

from tokmap.format import flat_export
from tokmap.sources.formats.detect import Found
from tokmap.sources.formats.tokenizer_json import reference_float
from tokmap.sources.locate import file_names
from tokmap.sources.transformers import engine
from tokmap.sources.transformers.config import Config
from tokmap.spec import ENGINE, NOT_STORED, ModelInfo, Spec


def restore_engine(spec: Spec) -> None:
    """Works out the engine's pipeline if `spec` lacks it. Where that cannot be done, it is refused."""
    info, stated = spec.info, spec.info.engine
    if ENGINE in spec.pipelines:
        return
    if stated.refusal != NOT_STORED and (stated.refusal or not stated.differences):
        return
    # These depend on the layout of Mistral's file, and on parts of config.json that were not kept.
    if info.source_format != "tekken" and not info.tokenizer_config.get("fix_mistral_regex"):
        is_rebuilt = info.source_format in ("tokenizer.json", "flat")
        found = _as_file(spec) if is_rebuilt else Found("", b"", info.source_format)
        engine.attach(spec, replace(spec) if is_rebuilt else None, found, _config(info), info.hub_id)
        # The ids and flags that a class gives to tokens of its own depend on lists that were not kept.
        differences = info.engine.differences
        if "added_tokens" not in differences and stated.differences in ([], differences):
            return
    spec.pipelines.pop(ENGINE, None)
    info.engine = replace(stated, refusal=NOT_STORED)


def _config(info: ModelInfo) -> Config:
    settings = dict(info.tokenizer_config)
    for role, token in info.roles.items():
        given = settings.get(f"{role}_token")
        if not isinstance(given, dict) or given.get("content") != token:
            settings[f"{role}_token"] = token
    if info.engine.tokenizer_class:
        settings["tokenizer_class"] = info.engine.tokenizer_class
    model = {"model_type": info.model_type, "architectures": info.architectures}
    return Config(
        {file_names.TOKENIZER_CONFIG: orjson.dumps(settings), file_names.MODEL_CONFIG: orjson.dumps(model)}
    )


def _as_file(spec: Spec) -> Found:
    document: dict[str, Any] = flat_export.pipeline(spec)
    steps = orjson.dumps(document | {"model": None})
    if spec.model["type"] == "Unigram":
        document["model"]["vocab"] = [*zip(spec.vocab, map(_as_written, spec.scores.tolist()), strict=True)]
    else:
        document["model"]["vocab"] = {token: id for id, token in enumerate(spec.vocab)}
    return Found(file_names.PIPELINE, steps, "tokenizer.json", document)


def _as_written(score: float) -> float:
    """A number that tokenizers, which misrounds what it parses, reads as `score`."""
    near = score, math.nextafter(score, math.inf), math.nextafter(score, -math.inf)
    return next((number for number in near if reference_float(repr(number)) == score), score)
