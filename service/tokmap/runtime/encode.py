"""Encoding with options: pairs, truncation, padding and batches. docs/python.md describes them."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

from tokmap.errors import InputError
from tokmap.runtime import lengths
from tokmap.runtime.arguments import Text, items, string, strings, text_or_words, texts_or_words
from tokmap.runtime.encoding import Encoding, LocatedEncoding, Overflow, padded
from tokmap.runtime.lengths import Padding, Side, Strategy, Truncation
from tokmap.runtime.model import CompiledModel
from tokmap.runtime.passage import Input, Passage, foresees_offsets
from tokmap.runtime.threads import run_in_groups
from tokmap.spec import Ids

if TYPE_CHECKING:
    from tokmap.chat.renderer import Prompt

_Result = TypeVar("_Result")
_TRUNCATION_OPTIONS = {"truncate", "truncate_side", "truncate_strategy", "stride"}


def ids(
    model: CompiledModel,
    text: Text | Iterable[Text],
    add_special_tokens: bool = True,
    *,
    pair: Text | Iterable[Text] | None = None,
    parse_special_tokens: bool = True,
    truncate: int | bool | None = None,
    truncate_side: Side = "right",
    pad: int | None = None,
    **rarer: Any,
) -> Ids:
    if pair is None and pad is None and not rarer:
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
        locates=False,
        **rarer,
    ).ids


def full(
    model: CompiledModel,
    text: Text | Iterable[Text],
    add_special_tokens: bool = True,
    *,
    pair: Text | Iterable[Text] | None = None,
    is_split_into_words: bool = False,
    parse_special_tokens: bool = True,
    truncate: int | bool | None = None,
    truncate_side: Side = "right",
    truncate_strategy: Strategy = "longest_first",
    stride: int = 0,
    pad: int | None = None,
    pad_side: Side = "right",
    pad_to_multiple_of: int | None = None,
    pad_id: int | None = None,
    locates: bool | None = None,
) -> Encoding:
    """`locates` says whether offsets will be read, where the caller knows."""
    locates = foresees_offsets(model) if locates is None else locates
    texts: list[Input] = [text_or_words(text, "text", is_split_into_words)]
    texts += [] if pair is None else [text_or_words(pair, "pair", is_split_into_words)]
    truncation = lengths.truncation(
        model, pair is not None, add_special_tokens, truncate, truncate_side, truncate_strategy, stride
    )
    encoding = _encoded(model, texts, add_special_tokens, parse_special_tokens, truncation, locates)
    return _pad([encoding], lengths.padding(pad, pad_side, pad_to_multiple_of, pad_id))[0]


def full_without_options(model: CompiledModel, text: str, add_special_tokens: bool) -> Encoding:
    """`full` with no options, which would take as long to check as a page takes to encode."""
    locates, parts = foresees_offsets(model), model.layout(False, bool(add_special_tokens))
    if locates and model.kernels_add_specials and not model.kernels.places_ids:
        text_part = parts[model.plan["ids_before"] if add_special_tokens else 0]
        if not text_part.trims:
            return LocatedEncoding(model, text, add_special_tokens, parts)
    passage = Passage.encode(model, text, True, None, False, locates)
    return Encoding(model, [passage], parts)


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
    model: CompiledModel, prompt: "Prompt", add_special_tokens: bool = False, **truncating: Any
) -> Encoding:
    """The offsets count through the spans' texts as if joined, and those of a control id are empty."""
    truncation = lengths.truncation(model, False, add_special_tokens, **truncating)
    return _encoded(model, [prompt], add_special_tokens, True, truncation)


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
    texts: list[Input] = [text if isinstance(text, list) else string(text, "text")]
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
    if pairs is not None or pad is not None or options.keys() & {"pad_to_multiple_of", "is_split_into_words"}:
        encodings = batch_full(
            model, texts, add_special_tokens, pairs=pairs, pad=pad, threads=threads, locates=False, **options
        )
        return [encoding.ids for encoding in encodings]
    given = strings(texts, "texts")
    parse = options.get("parse_special_tokens", True)
    is_simple = model.kernels_add_specials and options.keys() <= {
        "parse_special_tokens",
        "truncate",
        "truncate_side",
    }
    cut = _batch_truncation(model, False, add_special_tokens, options)
    if not is_simple:
        return run_in_groups(
            lambda group: [ids(model, text, add_special_tokens, **options) for text in given[group]],
            [*map(len, given)],
            threads,
        )
    return run_in_groups(
        lambda group: model.kernels.encode_each(
            given[group], add_special_tokens, parse, cut.room, cut.keeps_last
        ),
        [*map(len, given)],
        threads,
    )


def batch_full(
    model: CompiledModel,
    texts: Iterable[Text | Iterable[Text]],
    add_special_tokens: bool = True,
    *,
    pairs: Iterable[Text | Iterable[Text] | None] | None = None,
    pad: int | bool | None = None,
    pad_side: Side = "right",
    pad_to_multiple_of: int | None = None,
    pad_id: int | None = None,
    threads: int | None = None,
    **options: Any,
) -> list[Encoding]:
    padding = lengths.padding(pad, pad_side, pad_to_multiple_of, pad_id)
    given = texts_or_words(texts, "texts", options.get("is_split_into_words", False))
    seconds = [None] * len(given) if pairs is None else items(pairs, "pairs")
    if len(seconds) != len(given):
        raise InputError(f"there are {len(seconds)} pairs for {len(given)} texts", "pairs")
    if "locates" not in options:
        options["locates"] = foresees_offsets(model)
    _batch_truncation(model, any(pair is not None for pair in seconds), add_special_tokens, options)
    encodings = run_in_groups(
        lambda group: [
            full(model, text, add_special_tokens, pair=pair, **options)
            for text, pair in zip(given[group], seconds[group], strict=True)
        ],
        [*map(len, given)],
        threads,
    )
    return _pad(encodings, padding)


def _batch_truncation(
    model: CompiledModel, pair: bool, add_special_tokens: bool, options: dict[str, Any]
) -> Truncation:
    """A wrong option is refused here, before it could be taken for the fault of the first row."""
    given = {name: options[name] for name in options.keys() & _TRUNCATION_OPTIONS}
    return lengths.truncation(model, pair, add_special_tokens, **given)


def _single_ids(
    model: CompiledModel,
    text: "str | Prompt",
    add_special_tokens: bool,
    parse_special_tokens: bool,
    truncate: int | bool | None,
    side: Side,
) -> Ids:
    truncation = lengths.truncation(model, False, add_special_tokens, truncate, side)
    if not model.kernels_add_specials:
        return _encoded(model, [text], add_special_tokens, parse_special_tokens, truncation).ids
    room, keeps_last = truncation[:2]
    return model.kernels.encode(text, add_special_tokens, parse_special_tokens, room, keeps_last)


def _encoded(
    model: CompiledModel,
    texts: list[Input],
    add_special_tokens: bool,
    parse: bool,
    truncation: Truncation,
    locates: bool = False,
) -> Encoding:
    room, keeps_last = truncation.room, truncation.keeps_last
    # One token more tells that a text is too long.
    most = None if room is None else room + 1
    passages = _each_text(texts, lambda text: Passage.encode(model, text, parse, most, keeps_last, locates))
    if room is not None:
        sizes = [len(each.ids) for each in passages]
        if room % 2 and sizes == [most, most]:
            # The longer text gets the odd token.
            sizes = _each_text(texts, lambda text: model.kernels.count(text, parse))
        passages = [each.shortened(kept) for each, kept in zip(passages, truncation.kept(sizes), strict=True)]
    parts = model.layout(len(texts) == 2, bool(add_special_tokens))
    is_cut = room is not None and sum(sizes) > room
    return Encoding(model, passages, parts, Overflow(model, passages, parts, truncation) if is_cut else None)


def _each_text(texts: list[Input], work: Callable[[Input], _Result]) -> list[_Result]:
    """An error names the text or the pair."""
    results = []
    for name, text in zip(("text", "pair"), texts, strict=False):
        try:
            results.append(work(text))
        except InputError as error:
            raise InputError(str(error), name) from None
    return results


def _pad(encodings: list[Encoding], padding: Padding | None) -> list[Encoding]:
    if padding is None:
        return encodings
    width = padding.width(max(map(len, encodings), default=0))
    return [padded(encoding, padding, width) for encoding in encodings]
