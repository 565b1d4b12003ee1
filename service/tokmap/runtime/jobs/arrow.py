"""An Arrow column of texts to a column of ids. The kernels read the column's own bytes."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokmap._kernels import Documents
from tokmap.errors import InputError, UnsupportedError
from tokmap.runtime import encode
from tokmap.runtime.jobs.documents import Joined, encode_documents
from tokmap.runtime.model import CompiledModel
from tokmap.runtime.threads import run_in_groups

try:
    import pyarrow as pa
except ImportError as error:
    raise UnsupportedError("Arrow and Parquet need pyarrow: pip install 'tokmap[arrow]'") from error

__all__ = ["pa"]

_BLOCK_BYTES = 1 << 18
# The types whose texts lie end to end, with the type of their offsets. The others are cast to one.
_OFFSETS = {
    pa.string(): np.int32,
    pa.binary(): np.int32,
    pa.large_string(): np.int64,
    pa.large_binary(): np.int64,
}
_KERNEL_OPTIONS = {"parse_special_tokens", "truncate", "truncate_side"}


def encode_column(
    model: CompiledModel,
    column: object,
    add_special_tokens: bool = True,
    *,
    threads: int | None = None,
    **options: Any,
) -> pa.Array:
    texts = _imported(column, "column")
    if not options.keys() <= _KERNEL_OPTIONS:
        return _encode_rows(model, texts, add_special_tokens, threads=threads, **options)

    def encode_block(block: pa.Array) -> Joined:
        if (documents := documents_of(block)) is None:
            raise _not_utf8(texts, "column")
        return encode_documents(model, documents, add_special_tokens, **options)

    blocks, sizes = zip(*_blocks(texts), strict=True)
    parts = run_in_groups(lambda group: [*map(encode_block, blocks[group])], [*sizes], threads)
    return list_array([part.ids for part in parts], [part.bounds for part in parts], presence(texts))


def is_text(kind: pa.DataType) -> bool:
    """Some writers of Parquet do not mark their strings, so bytes count too."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (*_OFFSETS, pa.string_view(), pa.binary_view(), pa.null())


def documents_of(column: pa.Array) -> Documents | None:
    """Of the rows that are not null. None if any is not UTF-8."""
    column = _end_to_end(column)
    column = column.drop_null() if column.null_count else column
    return Documents.of_buffer(column.buffers()[2] or b"", _offsets(column))


def broken_rows(column: pa.Array | pa.ChunkedArray) -> Iterator[int]:
    for row, value in enumerate(_end_to_end(column)):
        try:
            str(value.as_buffer() or b"", "utf-8")
        except UnicodeDecodeError:
            yield row


def presence(column: pa.Array | pa.ChunkedArray) -> NDArray[np.bool_]:
    """For each row, whether it is not null."""
    if not column.null_count and not pa.types.is_dictionary(column.type):
        return np.ones(len(column), np.bool_)
    return np.asarray(column.is_valid())


def list_array(
    values: Sequence[NDArray[Any]], bounds: Sequence[NDArray[Any]], present: NDArray[np.bool_]
) -> pa.Array:
    """Joins parts, which have bounds for the rows that are present. Ids become int32, as in datasets."""
    flat = values[0] if len(values) == 1 else np.concatenate(values)
    item = pa.int32() if flat.itemsize == 4 else pa.int8()
    is_large = len(flat) >= 2**31
    offsets = np.zeros(len(present) + 1, np.int64 if is_large else np.int32)
    offsets[1:][present] = np.concatenate([*map(np.diff, bounds)])
    np.cumsum(offsets, out=offsets)
    validity = None if present.all() else pa.py_buffer(np.packbits(present, bitorder="little"))
    # From buffers, because pyarrow's other constructors import pandas, which takes longer than most work.
    return pa.Array.from_buffers(
        (pa.large_list if is_large else pa.list_)(item),
        len(present),
        [validity, pa.py_buffer(offsets)],
        children=[pa.Array.from_buffers(item, len(flat), [None, pa.py_buffer(flat)])],
    )


def _imported(column: object, param: str) -> pa.ChunkedArray:
    if isinstance(column, pa.ChunkedArray):
        imported = column
    elif isinstance(column, pa.Array):
        imported = pa.chunked_array([column])
    elif hasattr(column, "__arrow_c_stream__"):
        imported = pa.chunked_array(column)
    elif hasattr(column, "__arrow_c_array__"):
        imported = pa.chunked_array([pa.array(column)])
    else:
        raise InputError(f"{param} must be an Arrow column, not {type(column).__name__}", param)
    if not is_text(imported.type):
        raise InputError(f"{param} must hold strings, not {imported.type}", param)
    return imported


def _end_to_end(column: Any) -> Any:
    if pa.types.is_dictionary(column.type):
        # pyarrow cannot look rows up among views, which is how Polars keeps its categories.
        column = column.cast(pa.dictionary(column.type.index_type, pa.large_binary()))
    return column if column.type in _OFFSETS else column.cast(pa.large_binary())


def _offsets(column: pa.Array) -> NDArray[np.int64]:
    if not len(column):
        return np.zeros(1, np.int64)
    kind = np.dtype(_OFFSETS[column.type])
    offsets = np.frombuffer(column.buffers()[1], kind, len(column) + 1, column.offset * kind.itemsize)
    return offsets.astype(np.int64, copy=False)


def _blocks(column: pa.ChunkedArray) -> Iterator[tuple[pa.Array, int]]:
    """Runs of rows with their sizes in bytes; at least one, so that the options are always checked."""
    yield pa.nulls(0, pa.string()), 0
    for chunk in map(_end_to_end, column.chunks):
        offsets = _offsets(chunk)
        cuts = np.searchsorted(offsets, np.arange(offsets[0], offsets[-1], _BLOCK_BYTES)).tolist()
        for start, stop in itertools.pairwise(sorted({0, *cuts, len(chunk)})):
            yield chunk[start:stop], int(offsets[stop] - offsets[start])


def _encode_rows(
    model: CompiledModel,
    texts: pa.ChunkedArray,
    add_special_tokens: bool,
    pairs: object = None,
    **options: Any,
) -> pa.Array:
    """Pairs and padding go the way of a batch, with a Python string for each row."""
    present, rows = presence(texts), _strings(texts, "column")
    if pairs is not None:
        seconds = pairs if isinstance(pairs, list | tuple) else _strings(_imported(pairs, "pairs"), "pairs")
        if len(seconds) != len(rows):
            raise InputError(f"there are {len(seconds)} pairs for {len(rows)} texts", "pairs")
        options["pairs"] = itertools.compress(seconds, present)
    given = itertools.compress(rows, present)
    joined = Joined.of(encode.batch_ids(model, given, add_special_tokens, **options))
    return list_array([joined.ids], [joined.bounds], present)


def _strings(column: pa.ChunkedArray, param: str) -> list[Any]:
    try:
        return list(column.to_pylist())
    except UnicodeDecodeError:
        raise _not_utf8(column, param) from None


def _not_utf8(column: pa.ChunkedArray, param: str) -> InputError:
    return InputError(f"{param}[{next(broken_rows(column))}] is not UTF-8", param)
