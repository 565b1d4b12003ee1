"""Whether two pipelines can give different results, though their settings may be spelled differently."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tokmap.runtime import postprocess
from tokmap.spec import Spec, Step

# By the type of a step, the fields that have no effect in that stage.
_UNUSED_IN_SPLITTING = {"ByteLevel": {"trim_offsets"}}
_UNUSED_IN_DECODING = {"ByteLevel": {"add_prefix_space", "trim_offsets", "use_regex"}, "Metaspace": {"split"}}
_BYTE_TOKENS = {f"<0x{byte:02X}>" for byte in range(256)}


def _without(steps: list[Step], unused: dict[str, set[str]]) -> list[Step]:
    return [{key: step[key] for key in step.keys() - unused.get(step["type"], set())} for step in steps]


def _model(spec: Spec) -> Step:
    model = spec.model
    never_unknown = model.get("byte_fallback") and _BYTE_TOKENS.issubset(spec.vocab)
    if model["type"] == "BPE" and (never_unknown or model["unk_token"] is None):
        return model | {"unk_token": None, "fuse_unk": False}
    return model


def _layouts(spec: Spec) -> object:
    """Without sequence ids, which no engine gives, and which alone are not worth a second pipeline."""
    both = False, True
    layouts = (postprocess.layout(spec.post_processors, pair, special) for pair in both for special in both)
    return [[replace(part, sequence=None, overflow_sequence=None) for part in parts] for parts in layouts]


# By the field of a Spec, what of it matters.
_EFFECTS: dict[str, Callable[[Spec], object]] = {
    "added_tokens": lambda spec: spec.added_tokens,
    "parses_special_tokens": lambda spec: spec.parses_special_tokens,
    "normalizers": lambda spec: spec.normalizers,
    "pre_tokenizers": lambda spec: _without(spec.pre_tokenizers, _UNUSED_IN_SPLITTING),
    "model": _model,
    "vocab": lambda spec: spec.vocab,
    "merges": lambda spec: np.asarray(spec.merges, np.uint32).tobytes(),
    "scores": lambda spec: spec.scores.tobytes(),
    "post_processors": _layouts,
    "decoders": lambda spec: spec.decoders and _without(spec.decoders, _UNUSED_IN_DECODING),
}


def reconcile(first: Spec, second: Spec) -> list[str]:
    """The parts in which they differ. The others `second` takes from `first`, so that they share tables."""
    differences = [part for part, effect in _EFFECTS.items() if effect(first) != effect(second)]
    for part in _EFFECTS.keys() - differences:
        setattr(second, part, getattr(first, part))
    return differences + ["roles"] * (first.info.roles != second.info.roles)
