"""Recognises where the reference's offsets or sequence ids are wrong, as docs/compatibility.md lists."""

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


@functools.lru_cache(maxsize=1)
def misplaces_sequences(reference):
    """A post-processor follows one that adds tokens, or a template has a text twice or not at all."""
    steps = [json.loads(reference.post_processor.__getstate__())] if reference.post_processor else []
    while any(step["type"] == "Sequence" for step in steps):
        steps = [inner for step in steps for inner in step.get("processors", [step])]
    if not steps:
        return reference.post_processor is not None
    texts = [
        sorted(piece["Sequence"]["id"] for piece in steps[-1].get(name, ()) if "Sequence" in piece)
        for name in ("single", "pair")
    ]
    return any(step["type"] != "ByteLevel" for step in steps[:-1]) or texts not in (
        [[], []],
        [["A"], ["A", "B"]],
    )


def shifts_offsets(reference, text):
    return miscounts_a_symbol(reference, text) or charsmap_deletes_a_start(reference, text)
