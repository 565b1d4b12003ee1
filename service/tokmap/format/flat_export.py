"""Writes a Spec in the flat layout, with all that the layout has no place for in its config string."""

import dataclasses
import struct
from collections.abc import Sequence
from typing import Any

import orjson

from tokmap.errors import UnsupportedError
from tokmap.spec import LLAMA_CPP, ModelInfo, Spec, Step

_INTEGER = struct.Struct("<q")


def flat(spec: Spec) -> bytes:
    if spec.model.get("dialect") == LLAMA_CPP:
        raise UnsupportedError(
            "a GGUF tokenizer cannot be exported: the flat layout has no place for llama.cpp's rules"
        )
    tokens = {token_id: token for token_id, token in enumerate(spec.vocab) if token is not None}
    outside = {token.id: token.content for token in spec.added_tokens if token.id not in tokens}
    special = [(token.id, token.content) for token in spec.added_tokens if token.special]
    config = pipeline(spec) | {
        "ids_outside_model": sorted(outside),
        "model_info": dataclasses.asdict(_info(spec)),
    }
    return b"".join(
        [
            _INTEGER.pack(spec.info.max_length or 0),
            _entries(sorted((tokens | outside).items())),
            _entries(special),
            _string(orjson.dumps(config)),
        ]
    )


def _info(spec: Spec) -> ModelInfo:
    """The layout holds one pipeline, and that must not pass for Mistral's own where it is another file's."""
    info = spec.info
    if info.mistral is None or info.source_format != "tokenizer.json":
        return info
    mistral = dataclasses.replace(info.mistral, refusal="a flat file lacks Mistral's own tokenizer file")
    return dataclasses.replace(info, mistral=mistral)


def pipeline(spec: Spec) -> dict[str, Any]:
    """A tokenizer.json without `model.vocab`; a Unigram model has `scores`, by id, in its place."""
    model = dict(spec.model)
    if model["type"] == "BPE":
        model["merges"] = [[spec.vocab[left], spec.vocab[right]] for left, right in spec.merges.tolist()]
    elif model["type"] == "Unigram":
        model["scores"] = spec.scores.tolist()
    return {
        "version": "1.0",
        "added_tokens": [dataclasses.asdict(token) for token in spec.added_tokens],
        "normalizer": _component("normalizers", spec.normalizers) if spec.normalizers else None,
        "pre_tokenizer": _component("pretokenizers", spec.pre_tokenizers) if spec.pre_tokenizers else None,
        "post_processor": _component("processors", spec.post_processors) if spec.post_processors else None,
        "decoder": None if spec.decoders is None else _component("decoders", spec.decoders),
        "model": model,
    }


def _component(key: str, steps: list[Step]) -> Step:
    return steps[0] if len(steps) == 1 else {"type": "Sequence", key: steps}


def _string(data: bytes) -> bytes:
    return _INTEGER.pack(len(data)) + data


def _entries(entries: Sequence[tuple[int, str]]) -> bytes:
    packed = (_string(token.encode()) + _INTEGER.pack(token_id) for token_id, token in entries)
    return _INTEGER.pack(len(entries)) + b"".join(packed)
