"""Encoding with options: pairs, truncation, padding and batches. docs/python.md describes them."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from tokmap.errors import InputError
from tokmap.runtime import postprocess
from tokmap.runtime.arguments import Text, integer, items, string
from tokmap.runtime.encoding import Encoding, Passage
from tokmap.runtime.model import CompiledModel
from tokmap.runtime.threads import run_in_threads
from tokmap.spec import Ids

if TYPE_CHECKING:
    from tokmap.chat.renderer import Prompt

Side = Literal["left", "right"]
_Result = TypeVar("_Result")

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
    if pair is None and pad is None:
        text = string(text, "text")
        return _single_ids(model, text, add_special_tokens, parse_special_tokens, truncate, truncate_side)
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
    texts: list[str | Prompt] = [string(text, "text"), *([] if pair is None else [string(pair, "pair")])]
    encoding = _encoded(model, texts, add_special_tokens, parse_special_tokens, truncate, truncate_side)
    return _pad([encoding], pad)[0]


def spans(
    model: CompiledModel,
    prompt: "Prompt",
    add_special_tokens: bool = False,
    *,
    truncate: int | bool | None = None,
    truncate_side: Side = "right",
) -> Ids:
    return _single_ids(model, prompt, add_special_tokens, True, truncate, truncate_side)


def full_spans(
    model: CompiledModel,
    prompt: "Prompt",
    add_special_tokens: bool = False,
    *,
    truncate: int | bool | None = None,
    truncate_side: Side = "right",
) -> Encoding:
    """The offsets count through the spans' texts as if joined, and those of a control id are empty."""
    return _encoded(model, [prompt], add_special_tokens, True, truncate, truncate_side)


def count(
    model: CompiledModel,
    text: "Text | Prompt",
    add_special_tokens: bool = True,
    *,
    pair: Text | None = None,
    parse_special_tokens: bool = True,
    limit: int | None = None,
) -> int:
    """The number of ids, or `limit` as soon as there are that many."""
    texts: list[str | Prompt] = [text if isinstance(text, list) else string(text, "text")]
    texts += [] if pair is None else [string(pair, "pair")]
    counts = _each_text(texts, lambda each: model.kernels.count(each, parse_special_tokens, limit))
    parts = model.layout(pair is not None, bool(add_special_tokens))
    total = sum(1 if part.text is None else counts[part.text] for part in parts)
    return total if limit is None else min(total, limit)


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


def _single_ids(
    model: CompiledModel,
    text: "str | Prompt",
    add_special_tokens: bool,
    parse_special_tokens: bool,
    truncate: int | bool | None,
    side: Side,
) -> Ids:
    if not model.has_plain_template:
        return _encoded(model, [text], add_special_tokens, parse_special_tokens, truncate, side).ids
    keeps_last, limit = _keeps_last(side), _room_for_text(model, truncate, False, add_special_tokens)
    return model.kernels.encode(text, add_special_tokens, parse_special_tokens, limit, keeps_last)


def _encoded(
    model: CompiledModel,
    texts: list["str | Prompt"],
    add_special_tokens: bool,
    parse: bool,
    truncate: int | bool | None,
    side: Side,
) -> Encoding:
    is_pair, engine = len(texts) == 2, model.kernels
    keeps_last, limit = _keeps_last(side), _room_for_text(model, truncate, is_pair, add_special_tokens)
    encoded = _each_text(texts, lambda text: engine.encode(text, False, parse, limit, keeps_last))
    if is_pair and limit is not None:
        lengths = [*map(len, encoded)]
        if limit % 2 and lengths == [limit, limit]:
            # The longer text gets the odd token.
            lengths = _each_text(texts, lambda text: engine.count(text, parse))
        encoded = [
            each[len(each) - kept :] if keeps_last else each[:kept]
            for each, kept in zip(encoded, postprocess.kept_lengths(lengths, limit), strict=True)
        ]
    passages = [Passage(text, parse, each, keeps_last) for text, each in zip(texts, encoded, strict=True)]
    return Encoding(model, passages, model.layout(is_pair, bool(add_special_tokens)))


def _each_text(texts: list["str | Prompt"], work: Callable[["str | Prompt"], _Result]) -> list[_Result]:
    """An error names the text or the pair."""
    results = []
    for name, text in zip(("text", "pair"), texts, strict=False):
        try:
            results.append(work(text))
        except InputError as error:
            raise InputError(str(error), name) from None
    return results


def _keeps_last(side: Side) -> bool:
    if side not in ("left", "right"):
        raise InputError('truncate_side must be "left" or "right"', "truncate_side")
    return side == "left"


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
