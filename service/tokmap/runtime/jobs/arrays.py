"""A batch as the matrices that a model takes. All rows are filled together, a template part at a time."""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from tokmap.errors import InputError
from tokmap.runtime import lengths
from tokmap.runtime.arguments import Text, in_row, texts_or_words
from tokmap.runtime.encoding import window_order
from tokmap.runtime.lengths import Padding, Side, Strategy, Truncation
from tokmap.runtime.model import CompiledModel
from tokmap.runtime.passage import Passage, Window
from tokmap.runtime.postprocess import Part, check_windows
from tokmap.runtime.threads import run_in_groups
from tokmap.spec import Ids

Matrix = NDArray[np.int64]


class _Column(NamedTuple):
    """The texts of a batch, or their pairs: all their ids end to end."""

    ids: Ids
    starts: Matrix
    sizes: Matrix
    # Each text by itself, where offsets are wanted.
    passages: list[Passage]


class _Rows(NamedTuple):
    """For each row, what stands in one of the template's places for a text."""

    starts: Matrix
    sizes: Matrix
    type_ids: Matrix


def encode(
    model: CompiledModel,
    texts: Iterable[Text | Iterable[Text]],
    add_special_tokens: bool = True,
    *,
    pairs: Iterable[Text | Iterable[Text]] | None = None,
    is_split_into_words: bool = False,
    offsets: bool = False,
    parse_special_tokens: bool = True,
    truncate: int | bool | None = None,
    truncate_side: Side | None = None,
    truncate_strategy: Strategy = "longest_first",
    stride: int | None = None,
    pad: int | bool = True,
    pad_side: Side | None = None,
    pad_to_multiple_of: int | None = None,
    pad_id: int | None = None,
    threads: int | None = None,
) -> dict[str, Matrix]:
    truncate_side = truncate_side or _configured(model, "truncation_side")
    truncation = lengths.truncation(
        model, pairs is not None, add_special_tokens, truncate, truncate_side, truncate_strategy, stride or 0
    )
    padding = lengths.padding(pad, pad_side or _configured(model, "padding_side"), pad_to_multiple_of, pad_id)
    if padding is None:
        raise InputError("a matrix needs padding: pad must be True or a length", "pad")
    given = {"texts": texts_or_words(texts, "texts", is_split_into_words)}
    if pairs is not None:
        given["pairs"] = texts_or_words(pairs, "pairs", is_split_into_words)
    count = len(given["texts"])
    if pairs is not None and len(given["pairs"]) != count:
        raise InputError(f"there are {len(given['pairs'])} pairs for {count} texts", "pairs")

    # Of a pair, which text is the longer may decide; a text alone is encoded only as far as it is kept.
    is_simple = pairs is None and stride is None and truncate_strategy != "only_second"
    cut = truncation if is_simple else truncation._replace(room=None)
    columns = [
        _column(model, each, parse_special_tokens, cut, offsets, threads, name)
        for name, each in given.items()
    ]
    parts = model.layout(pairs is not None, bool(add_special_tokens))
    kept = _kept(columns, truncation)
    if stride is None:
        rows, samples = _first_windows(parts, columns, kept, truncation), np.arange(count)
    else:
        rows, samples = _all_windows(parts, columns, kept, truncation)
    matrices = _matrices(model, parts, columns, rows, len(samples), padding)
    if offsets:
        matrices["offset_mapping"] = _offset_mapping(
            parts, columns, rows, samples, matrices["attention_mask"]
        )
    return matrices if stride is None else matrices | {"overflow_to_sample_mapping": samples}


def _configured(model: CompiledModel, key: str) -> Side:
    return "left" if model.info.tokenizer_config.get(key) == "left" else "right"


def _column(
    model: CompiledModel,
    texts: Sequence[str | tuple[str, ...]],
    parse: bool,
    cut: Truncation,
    offsets: bool,
    threads: int | None,
    param: str,
) -> _Column:
    def each_passage(group: slice) -> list[Passage]:
        return [
            Passage.encode(model, text, parse, cut.room, cut.keeps_last, offsets) for text in texts[group]
        ]

    def ids_alone(group: slice) -> list[Ids]:
        return model.kernels.encode_each(
            cast(list[str], texts[group]), False, parse, cut.room, cut.keeps_last
        )

    passages, sizes = [], [*map(len, texts)]
    try:
        if offsets or (texts and isinstance(texts[0], tuple)):
            passages = run_in_groups(each_passage, sizes, threads, param)
            encoded = [passage.ids for passage in passages]
        else:
            encoded = run_in_groups(ids_alone, sizes, threads, param)
    except InputError as error:
        raise InputError(str(error), "threads" if error.param == "threads" else param) from None
    counts = np.fromiter(map(len, encoded), np.int64, len(encoded))
    joined = np.concatenate([*encoded, np.empty(0, np.uint32)])
    return _Column(joined, np.cumsum(counts) - counts, counts, passages)


def _kept(columns: list[_Column], truncation: Truncation) -> Matrix:
    """For each text and each column."""
    kept = np.stack([column.sizes for column in columns], axis=1)
    if truncation.room is not None and (over := kept.sum(axis=1) > truncation.room).any():
        shortened = []
        try:
            for sizes in kept[over].tolist():
                shortened.append(truncation.kept(sizes))
        except InputError as error:
            raise in_row(error, "texts", np.flatnonzero(over)[len(shortened)]) from None
        kept[over] = shortened
    return kept


def _first_windows(
    parts: list[Part], columns: list[_Column], kept: Matrix, truncation: Truncation
) -> list[_Rows]:
    return [
        _Rows(
            columns[part.text].starts
            + (columns[part.text].sizes - kept[:, part.text]) * truncation.keeps_last,
            kept[:, part.text],
            np.full(len(kept), part.type_id),
        )
        for part in parts
        if part.text is not None
    ]


def _all_windows(
    parts: list[Part], columns: list[_Column], kept: Matrix, truncation: Truncation
) -> tuple[list[_Rows], Matrix]:
    """And for each row, the index of its text."""
    check_windows(parts)
    places = [(part.text, part) for part in parts if part.text is not None]

    def windows(sample: int, text: int, part: Part) -> list[tuple[int, int, int]]:
        origin, length = int(columns[text].starts[sample]), int(columns[text].sizes[sample])
        size = int(kept[sample, text])
        found = [(origin + (length - size) * truncation.keeps_last, size, part.type_id)]
        for start in truncation.window_starts(length, size):
            start, stop = max(start, 0), min(start + (size or length), length)
            found.append((origin + start, stop - start, part.overflow_type_id))
        return found

    rows = [[*window_order([windows(sample, *place) for place in places])] for sample in range(len(kept))]
    samples = np.repeat(np.arange(len(rows), dtype=np.int64), np.array([*map(len, rows)], np.intp))
    table = np.array([*itertools.chain.from_iterable(rows)], np.int64).reshape(len(samples), len(places), 3)
    return [_Rows(*table[:, at].T) for at in range(len(places))], samples


def _matrices(
    model: CompiledModel,
    parts: list[Part],
    columns: list[_Column],
    rows: list[_Rows],
    count: int,
    padding: Padding,
) -> dict[str, Matrix]:
    sizes = np.full(count, len(parts) - len(rows), np.int64) + sum(each.sizes for each in rows)
    longest = int(sizes.max(initial=0))
    width = padding.width(longest)
    if longest > width:
        raise InputError(f"a row has {longest} tokens, more than pad's {width}; give truncate too", "pad")
    ids = np.full(count * width, padding.token(model)[0] if (sizes < width).any() else 0, np.int64)
    type_ids = np.zeros(count * width, np.int64)
    first = (width - sizes) * padding.is_left
    at, texts = first + np.arange(count) * width, iter(rows)
    for part in parts:
        if part.text is None:
            ids[at], type_ids[at] = part.id, part.type_id
            at += 1
            continue
        each, column = next(texts), columns[part.text]
        targets = _ranges(at, each.sizes)
        is_all = np.array_equal(each.starts, column.starts) and np.array_equal(each.sizes, column.sizes)
        ids[targets] = column.ids if is_all else column.ids[_ranges(each.starts, each.sizes)]
        if each.type_ids.any():
            type_ids[targets] = np.repeat(each.type_ids, each.sizes)
        at += each.sizes
    places = np.arange(width)
    mask = places >= first[:, None] if padding.is_left else places < sizes[:, None]
    return {
        "input_ids": ids.reshape(count, width),
        "attention_mask": mask.astype(np.int64),
        "token_type_ids": type_ids.reshape(count, width),
    }


def _offset_mapping(
    parts: list[Part], columns: list[_Column], rows: list[_Rows], samples: Matrix, mask: Matrix
) -> Matrix:
    """A start and an end for each place in the other matrices; zeros for padding and the template."""
    mapping = np.zeros((*mask.shape, 2), np.int64)
    at, texts = mask.argmax(axis=1) if mask.size else np.zeros_like(samples), iter(rows)
    for part in parts:
        if part.text is None:
            at += 1
            continue
        each, column = next(texts), columns[part.text]
        places = np.stack([samples, each.starts - column.starts[samples], each.sizes, at], axis=1)
        for row, (sample, start, size, first) in enumerate(places.tolist()):
            whole = column.passages[sample]
            window = whole if size == len(whole.ids) else Window(whole, start, size)
            mapping[row, first : first + size] = window.offsets(part.trims)
        at += each.sizes
    return mapping


def _ranges(starts: Matrix, sizes: Matrix) -> Matrix:
    """The numbers of each range, end to end."""
    numbers = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
    numbers += np.arange(len(numbers))
    return numbers
