"""Encoding with options: pairs, truncation, padding and batches. docs/python.md describes them."""

from collections.abc import Iterable
from typing import Any, Literal

from tokmap.errors import InputError
from tokmap.runtime import postprocess
from tokmap.runtime.arguments import Text, integer, items, string
from tokmap.runtime.encoding import Encoding, Passage
from tokmap.runtime.model import CompiledModel
from tokmap.runtime.threads import run_in_threads
from tokmap.spec import Ids

Side = Literal["left", "right"]

_MAX_PADDED_LENGTH = 1 << 24


def ids(
    model: CompiledModel,
    text: Text,
    add_special_tokens: bool = True,
    *,
    pair: Text | None = None,
    parse_special_tokens: bool = True,
    truncate: int | bool | None = None,
    truncate_side: Side = "right",
    pad: int | None = None,
) -> Ids:
    if pair is None and truncate is None and pad is None and truncate_side == "right":
        return model.encode(string(text, "text"), add_special_tokens, parse_special_tokens)
    return full(
        model,
        text,
        add_special_tokens,
        pair=pair,
        parse_special_tokens=parse_special_tokens,
        truncate=truncate,
        truncate_side=truncate_side,
        pad=pad,
    ).ids


def full(
    model: CompiledModel,
    text: Text,
    add_special_tokens: bool = True,
    *,
    pair: Text | None = None,
    parse_special_tokens: bool = True,
    truncate: int | bool | None = None,
    truncate_side: Side = "right",
    pad: int | None = None,
) -> Encoding:
    if truncate_side not in ("left", "right"):
        raise InputError('truncate_side must be "left" or "right"', "truncate_side")
    limit = _room_for_text(model, truncate, pair is not None, add_special_tokens)
    named = {"text": text} if pair is None else {"text": text, "pair": pair}
    texts = [string(value, name) for name, value in named.items()]
    encoded = []
    for name, each in zip(named, texts, strict=True):
        try:
            encoded.append(model.kernels.encode(each, False, parse_special_tokens))
        except InputError as error:
            raise InputError(str(error), name) from None
    lengths = [*map(len, encoded)]
    kept = lengths if limit is None else postprocess.kept_lengths(lengths, limit)
    passages = [
        Passage(
            each,
            parse_special_tokens,
            all_ids,
            slice(count) if truncate_side == "right" else slice(len(all_ids) - count, None),
        )
        for each, all_ids, count in zip(texts, encoded, kept, strict=True)
    ]
    encoding = Encoding(model, passages, model.layout(pair is not None, bool(add_special_tokens)))
    return _pad([encoding], pad)[0]


def batch_ids(
    model: CompiledModel,
    texts: Iterable[Text],
    add_special_tokens: bool = True,
    *,
    pairs: Iterable[Text | None] | None = None,
    pad: int | bool | None = None,
    threads: int | None = None,
    **options: Any,
) -> list[Ids]:
    if pairs is not None or pad is not None:
        encodings = batch_full(
            model, texts, add_special_tokens, pairs=pairs, pad=pad, threads=threads, **options
        )
        return [encoding.ids for encoding in encodings]
    strings = [string(text, "texts") for text in items(texts, "texts")]
    return run_in_threads(
        lambda at: ids(model, strings[at], add_special_tokens, **options), [*map(len, strings)], threads
    )


def batch_full(
    model: CompiledModel,
    texts: Iterable[Text],
    add_special_tokens: bool = True,
    *,
    pairs: Iterable[Text | None] | None = None,
    pad: int | bool | None = None,
    threads: int | None = None,
    **options: Any,
) -> list[Encoding]:
    strings = [string(text, "texts") for text in items(texts, "texts")]
    seconds = [None] * len(strings) if pairs is None else items(pairs, "pairs")
    if len(seconds) != len(strings):
        raise InputError(f"there are {len(seconds)} pairs for {len(strings)} texts", "pairs")
    encodings = run_in_threads(
        lambda at: full(model, strings[at], add_special_tokens, pair=seconds[at], **options),
        [*map(len, strings)],
        threads,
    )
    return _pad(encodings, pad)


def _room_for_text(
    model: CompiledModel, truncate: int | bool | None, pair: bool, add_special_tokens: bool
) -> int | None:
    if truncate is None or truncate is False:
        return None
    limit = model.info.max_length if truncate is True else integer(truncate, "truncate")
    if limit is None:
        raise InputError("this tokenizer states no maximum length; give truncate a number", "truncate")
    reserved = model.reserved_lengths[pair] if add_special_tokens else 0
    if limit < reserved:
        reason = ", the number of special tokens that are added" if reserved else ""
        raise InputError(f"truncate must be at least {reserved}{reason}", "truncate")
    return limit - reserved


def _pad(encodings: list[Encoding], pad: int | bool | None) -> list[Encoding]:
    if pad is None or pad is False:
        return encodings
    length = max(map(len, encodings), default=0) if pad is True else integer(pad, "pad")
    if pad is not True and not 0 <= length <= _MAX_PADDED_LENGTH:
        raise InputError(f"pad must be from 0 to {_MAX_PADDED_LENGTH}", "pad")
    return [encoding.padded(length) for encoding in encodings]
