"""Hugging Face's tokenizer.json. Stored truncation and padding are left behind: requests ask for those."""

import json
import math
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct, structs

from tokmap.errors import SourceError, UnsupportedError
from tokmap.sources import vocabulary
from tokmap.sources.documents import checked, show, text
from tokmap.sources.formats import components
from tokmap.spec import MAX_IDS, AddedToken, Spec, Step

_MODEL_FIELDS: dict[str, dict[str, Any]] = {
    "BPE": {
        "dropout": (float | None, None),
        "unk_token": (str | None, None),
        "continuing_subword_prefix": (str | None, None),
        "end_of_word_suffix": (str | None, None),
        "fuse_unk": (bool | None, False),
        "byte_fallback": (bool | None, False),
        "ignore_merges": (bool | None, False),
    },
    "WordPiece": {
        "unk_token": str,
        "continuing_subword_prefix": str,
        "max_input_chars_per_word": Annotated[int, Meta(ge=0)],
    },
    "WordLevel": {"unk_token": str},
    "Unigram": {"unk_id": (Annotated[int, Meta(ge=0)] | None, None), "byte_fallback": (bool, False)},
}
_MODELS = {name: components.record(name, fields) for name, fields in _MODEL_FIELDS.items()}
# Unlike an AddedToken, it has no defaults.
_ADDED_TOKEN = components.record("AddedToken", AddedToken.__annotations__)
_POWERS_OF_TEN = [float(f"1e{exponent}") for exponent in range(309)]


def read(data: bytes, document: dict[str, Any]) -> Spec:
    """`document` is `data`, parsed."""
    if isinstance(pieces := document["model"].get("vocab"), list):
        if len(pieces) > MAX_IDS:
            raise UnsupportedError(f"there are {len(pieces):,} tokens; the limit is {MAX_IDS:,}")
        try:
            document = json.loads(text(data), parse_float=reference_float)
        except (ValueError, RecursionError) as error:
            raise SourceError(f"is not valid JSON: {error}") from error
    return build(document)


def build(document: dict[str, Any]) -> Spec:
    """The Spec of a parsed tokenizer.json, whose scores are taken as they are."""
    if document.get("version", "1.0") != "1.0":
        raise UnsupportedError(f"unknown tokenizer.json version {show(document['version'])}")
    spec = _model(document.get("model"))
    # `tokmap train` keeps the roles here when it writes no config.
    spec.info.roles = checked(dict[str, str], document["model"].get("role_to_token", {}), "role_to_token")
    spec.normalizers = components.steps(components.NORMALIZER, document.get("normalizer"))
    spec.pre_tokenizers = components.steps(components.PRE_TOKENIZER, document.get("pre_tokenizer"))
    spec.post_processors = components.steps(components.POST_PROCESSOR, document.get("post_processor"))
    if document.get("decoder") is not None:
        spec.decoders = components.steps(components.DECODER, document["decoder"])
    listed = added_tokens(document.get("added_tokens", []))
    vocabulary.add_tokens(spec, listed)
    # The reference would match such a token as written, yet decode it normalized.
    raw = {token.content for token in spec.added_tokens if not token.normalized}
    if spec.normalizers and (both := [t.content for t in listed if t.normalized and t.content in raw]):
        raise UnsupportedError(f"the added token {show(both[0])} is listed both as normalized and as not")
    return spec


def added_tokens(entries: object) -> list[AddedToken]:
    vocabulary.check_added_count(len(entries) if isinstance(entries, list) else 0)
    found: list[Struct] = checked(list[_ADDED_TOKEN], entries, "added_tokens")  # type: ignore[valid-type]
    return [AddedToken(**structs.asdict(token)) for token in found]


def reference_float(literal: str) -> float:
    """A JSON number as the reference reads it: the digits that fit 64 bits, scaled by a power of ten.

    That rounds twice. Rounding correctly would break ties between Unigram paths differently.
    """
    mantissa, _, power = literal.lower().lstrip("-").partition("e")
    whole, _, fraction = mantissa.partition(".")
    digits = (whole + fraction).lstrip("0") or "0"
    kept = digits[:20] if int(digits[:20]) < 2**64 else digits[:19]
    exponent = int(power or 0) - len(fraction) + len(digits) - len(kept)
    value = float(int(kept))
    while value and exponent < -308:
        value, exponent = value / 1e308, exponent + 308
    if value and exponent < 0:
        value /= _POWERS_OF_TEN[-exponent]
    elif value:
        value *= _POWERS_OF_TEN[exponent] if exponent <= 308 else math.inf
    return -value if literal.startswith("-") else value


def _model(model: object) -> Spec:
    if not isinstance(model, dict):
        raise SourceError(f"model must be an object, not {show(model)}")
    step = _settings(model)
    vocab = model.get("vocab")
    if step["type"] == "Unigram":
        return _unigram(step, vocab)
    if not isinstance(vocab, dict):
        raise SourceError(f"the {step['type']} model has no vocab that maps tokens to ids")
    spec = Spec(step, vocabulary.by_id(vocab))
    if step["type"] == "BPE":
        if not isinstance(model.get("merges"), list):
            raise SourceError("the BPE model has no list of merges")
        spec.merges = vocabulary.merge_ids(model["merges"], vocab, step["continuing_subword_prefix"])
    return spec


def _settings(model: dict[str, Any]) -> Step:
    name = model["type"] if "type" in model else _untyped(model)
    if not isinstance(name, str) or name not in _MODELS:
        raise UnsupportedError(f"unknown model type {show(name)}")
    step = components.filled(_MODELS[name], model, f"model {name}")
    if name == "BPE":
        if dropout := step.pop("dropout"):
            raise UnsupportedError(f"BPE dropout ({dropout}) makes ids random; set it to null")
        step |= {flag: bool(step[flag]) for flag in ("fuse_unk", "byte_fallback", "ignore_merges")}
        step |= {affix: step[affix] or None for affix in ("continuing_subword_prefix", "end_of_word_suffix")}
    return step


def _untyped(model: dict[str, Any]) -> str:
    if isinstance(model.get("vocab"), list):
        return "Unigram"
    if "merges" in model:
        return "BPE"
    return (
        "WordPiece" if all(model.get(key) is not None for key in _MODEL_FIELDS["WordPiece"]) else "WordLevel"
    )


def _unigram(step: Step, vocab: object) -> Spec:
    pieces: list[tuple[str, float]] = checked(list[tuple[str, float]], vocab, "model Unigram['vocab']")
    if step["unk_id"] is not None and step["unk_id"] >= len(pieces):
        raise SourceError(f"the Unigram model's unk_id, {step['unk_id']}, is not in its vocabulary")
    return Spec(
        step, [piece for piece, _ in pieces], scores=np.array([score for _, score in pieces], np.float64)
    )
