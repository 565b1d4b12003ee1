"""Recognises the texts on which the reference's offsets are wrong. docs/compatibility.md lists the bugs."""

import functools
import json

import tokenizers

_MARK = "\0mark"


@functools.lru_cache(maxsize=1)
def _description(reference):
    return json.loads(reference.to_str()) | {"truncation": None, "post_processor": None}


def _variant(reference, **changes):
    variant = tokenizers.Tokenizer.from_str(json.dumps(_description(reference) | changes))
    variant.encode_special_tokens = reference.encode_special_tokens
    return variant


def _steps(normalizer):
    if normalizer and normalizer["type"] == "Sequence":
        return [step for inner in normalizer["normalizers"] for step in _steps(inner)]
    return [normalizer] if normalizer else []


def miscounts_a_symbol(reference, text):
    """BPE drops an unknown character, or spells it in byte tokens together with a prefix or suffix."""
    model = _description(reference)["model"]
    if model["type"] != "BPE":
        return False
    affixed = model["continuing_subword_prefix"] or model["end_of_word_suffix"]
    if affixed and model["byte_fallback"]:
        model = model | {"byte_fallback": False}
    elif model["unk_token"]:
        return False
    model = model | {"vocab": model["vocab"] | {_MARK: len(model["vocab"])}, "unk_token": _MARK}
    return _MARK in _variant(reference, model=model).encode(text).tokens


def charsmap_deletes_a_start(reference, text):
    """Of the text, or of what follows an added token."""
    description = _description(reference)
    raw_tokens = [token for token in description["added_tokens"] if not token["normalized"]]
    whole = {"type": "WordLevel", "vocab": {_MARK: 0}, "unk_token": _MARK}
    bare = {"model": whole, "added_tokens": raw_tokens, "pre_tokenizer": None}
    encoding = _variant(reference, normalizer=None, **bare).encode(text)
    segments = [
        text[slice(*span)] for id, span in zip(encoding.ids, encoding.offsets, strict=True) if id == 0
    ]
    for step in _steps(description["normalizer"]):
        normalize = _variant(reference, normalizer=step, **bare).normalizer.normalize_str
        # A cluster that is replaced whole has at most five characters.
        starts = (segment[:length] for segment in segments if segment for length in range(1, 6))
        if step["type"] == "Precompiled" and not all(map(normalize, starts)):
            return True
        segments = list(map(normalize, segments))
    return False


def shifts_offsets(reference, text):
    return miscounts_a_symbol(reference, text) or charsmap_deletes_a_start(reference, text)
