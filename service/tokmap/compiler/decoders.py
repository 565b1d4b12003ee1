"""Decoders to kernel steps, and the table of each token's decoded bytes."""

import itertools

import numpy as np

from tokmap import _kernels
from tokmap._kernels import TOKEN_MISSING, TOKEN_SPECIAL
from tokmap.compiler import gguf_pieces, matching
from tokmap.compiler.strings import Strings
from tokmap.compiler.tables import Plan, Tables
from tokmap.errors import UnsupportedError
from tokmap.spec import Spec, Step

_CLEANUP = {
    " .": ".",
    " ?": "?",
    " !": "!",
    " ,": ",",
    " ' ": "'",
    " n't": "n't",
    " 'm": "'m",
    " do not": " don't",
    " 's": "'s",
    " 've": "'ve",
    " 're": "'re",
}
# A character is at most four tokens.
_STREAM_CONTEXT, _LONGEST_STREAM_CONTEXT = 4, 256


def lower(spec: Spec, spellings: dict[int, str], tables: Tables) -> Plan:
    count = max(len(spec.vocab), max(spellings, default=-1) + 1)
    tokens = spec.vocab + [None] * (count - len(spec.vocab))
    for id, spelling in spellings.items():
        tokens[id] = spelling
    # The reference skips by text, so a special token that normalizing respelled is not skipped.
    flagged: dict[str | None, int] = {
        token.content: TOKEN_SPECIAL for token in spec.added_tokens if token.special
    }
    flagged[None] = TOKEN_MISSING
    flags = bytes(map(flagged.get, tokens, itertools.repeat(0)))
    whole = spec.decoders[0] if spec.decoders and spec.decoders[0]["type"] == "GgufPieces" else None
    if spec.decoders is None:
        steps: list[Plan] = [{"kind": "space_out", "place": "not_first"}]
    else:
        steps = [plan for step in spec.decoders for plan in _lower(step, tables)]
    if len(steps) > _kernels.MAX_STEPS:
        raise UnsupportedError(f"a decoder may have at most {_kernels.MAX_STEPS} steps")
    plan = {
        "steps": steps,
        "tokens": tables.strings("tokens", Strings.of(tokens)),
        "flags": tables.add("tokens.flags", flags),
        "stream_context": _stream_context(steps, tokens),
    }
    if whole:
        pieces = tables.strings("decoded", gguf_pieces.of(whole, tokens, spellings))
        return plan | {"pieces": pieces, "joined_from": 0, "first_steps": 0, "repairs_at_end": True}
    return plan | _table(steps, plan, flags, tables)


def _replace(old: str, new: str, place: str = "everywhere") -> Plan:
    return {"kind": "replace", "pattern": {"literal": old}, "content": new, "place": place}


def _lower(step: Step, tables: Tables) -> list[Plan]:
    cleanup = [_replace(old, new) for old, new in _CLEANUP.items() if step.get("cleanup")]
    if step.get("suffix") == "" or (cleanup and step.get("word_delimiter_token") == ""):
        raise UnsupportedError(f"a {step['type']} with an empty suffix or word delimiter is not supported")
    match step["type"]:
        case "ByteLevel":
            return [{"kind": "unspell_bytes"}, {"kind": "join"}, {"kind": "repair"}]
        case "GgufPieces":
            # The table of pieces does the rest.
            return [{"kind": "join"}, {"kind": "repair"}]
        case "ByteFallback":
            return [{"kind": "join_bytes"}]
        case "Fuse":
            return [{"kind": "join"}]
        case "Replace":
            return [{"kind": "replace", "pattern": matching.lower(step, tables), "content": step["content"]}]
        case "Strip":
            return [
                {"kind": "trim", "content": step["content"], "left": step["start"], "right": step["stop"]}
            ]
        case "Metaspace":
            first = [] if step["prepend_scheme"] == "never" else [_replace(step["replacement"], "", "first")]
            return [*first, _replace(step["replacement"], " ")]
        case "WordPiece":
            return [
                {"kind": "space_out", "place": "not_first", "content": step["prefix"], "left": 1},
                *cleanup,
            ]
        case "BPEDecoder":
            return [_replace(step["suffix"], " ", "not_last"), _replace(step["suffix"], "", "last")]
        case "CTC":
            cleanup += [_replace(step["word_delimiter_token"], " ")] if cleanup else []
            return [
                {"kind": "drop_repeats"},
                _replace(step["pad_token"], ""),
                *cleanup,
                {"kind": "drop_empty"},
            ]
    raise UnsupportedError(f"the decoder {step['type']} is not supported")


def _is_per_token(step: Plan) -> bool:
    return step["kind"] in ("replace", "trim", "space_out", "unspell_bytes") and "last" not in step.get(
        "place", ""
    )


def _table(steps: list[Plan], plan: Plan, flags: bytes, tables: Tables) -> Plan:
    """Possible when steps on single tokens are followed by nothing, or by joining and trimming."""
    no_table = {"pieces": None, "joined_from": 0, "first_steps": 0, "repairs_at_end": False}
    head = list(itertools.takewhile(_is_per_token, steps))
    has_bytes = steps[len(head) : len(head) + 1] == [{"kind": "join_bytes"}]
    head = steps[: len(head) + has_bytes]
    rest = steps[len(head) :]
    if rest and rest[0]["kind"] != "join":
        return no_table
    if any(
        step["kind"] not in ("join", "repair", "trim") or step.get("content") == "\ufffd" for step in rest
    ):
        return no_table
    pieces = Strings.of(_kernels.decode_tokens(*tables.image([head, plan["tokens"]]), head, plan["tokens"]))
    first_apart = any(step.get("place") in ("first", "not_first") for step in head)
    # An empty piece would hide the end of a run of bytes.
    if has_bytes and (np.frombuffer(flags, np.uint8)[pieces.sizes == 0] != TOKEN_MISSING).any():
        return no_table
    return {
        "pieces": tables.strings("decoded", pieces),
        "joined_from": len(head),
        "first_steps": len(head) if first_apart else 0,
        "repairs_at_end": {"kind": "repair"} in rest,
    }


def _stream_context(steps: list[Plan], tokens: list[str | None]) -> int:
    """How many earlier ids decide what a new one adds; 0 if later ids may change earlier text."""
    size = _STREAM_CONTEXT
    joined = dropped = may_grow = False
    for index, step in enumerate(steps):
        kind, pattern = step["kind"], step.get("pattern", {}).get("literal", "")
        placed = step.get("place", "everywhere") != "everywhere"
        if dropped and (
            placed or kind in ("drop_repeats", "join_bytes", "repair") or (joined and kind == "trim")
        ):
            return 0
        if joined and (kind in ("unspell_bytes", "join_bytes") or (kind == "replace" and len(pattern) != 1)):
            return 0
        # The last token's suffix becomes a space later, which only adds text if the suffix ends the token.
        if step.get("place") == "not_last" and (
            index or any(pattern in token.removesuffix(pattern) for token in tokens if token)
        ):
            return 0
        # With that space, a step that reads more than one character may read the token in another way.
        if may_grow and kind not in ("join", "trim") and len(pattern) != 1:
            return 0
        may_grow = may_grow or step.get("place") == "last"
        if joined and kind == "trim":
            size += step["left"] + step["right"]
        joined = joined or kind in ("join", "join_bytes")
        dropped = dropped or kind == "drop_repeats"
    return size if size <= _LONGEST_STREAM_CONTEXT else 0
