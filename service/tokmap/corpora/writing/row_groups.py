"""Writes the row groups of one Parquet file on several threads.

pyarrow compresses a file on one thread, which takes longer than tokenizing does on all the others. So it is
given each row group as a small file of its own, in memory. Such a file is its pages and then a footer that
says where they lie. The pages are put end to end, and the footers are merged once their offsets are moved.
"""

import io
from collections.abc import Iterable
from typing import Any, BinaryIO

from tokmap.corpora.corpus import in_order
from tokmap.runtime.jobs.arrow import pa

_MAGIC = b"PAR1"
# Each thread has a row group in memory.
_MOST_THREADS = 8

# A footer is a struct in Thrift's compact protocol. Its types 1 and 2 are booleans, which have no bytes.
_BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _STRUCT = 3, 4, 5, 6, 7, 8, 9, 12
# By the numbers of the fields that lead to them in parquet.thrift: where a row group starts, where a column
# starts, and where a column's data, index and dictionary pages do.
_OFFSETS = (4, 5), (4, 1, 2), (4, 1, 3, 9), (4, 1, 3, 10), (4, 1, 3, 11)
_ORDINAL = 4, 7

_Place = tuple[int, ...]


def write(file: BinaryIO, groups: Iterable[pa.Table], threads: int, long_columns: set[str]) -> None:
    """The groups must have one schema. Writes nothing if there are none."""
    from pyarrow import parquet

    def compressed(group: pa.Table) -> memoryview:
        # Dictionaries and statistics would take a third of the time, and do nothing for long values.
        short = [name for name in group.schema.names if name not in long_columns]
        sink = pa.BufferOutputStream()
        parquet.write_table(
            group, sink, len(group), use_dictionary=short, write_statistics=short, write_page_index=False
        )
        return memoryview(sink.getvalue()).cast("B")

    merged: Any = None
    threads = min(threads, _MOST_THREADS)
    for index, small in enumerate(in_order(compressed, groups, threads, ahead=threads)):
        footer_start = len(small) - 8 - int.from_bytes(small[-8:-4], "little")
        start = len(_MAGIC) if index else 0
        changes = dict.fromkeys(_OFFSETS, file.tell() - start) | {_ORDINAL: index % 2**15}
        footer = _changed(io.BytesIO(small[footer_start:]), _STRUCT, (), changes)
        file.write(small[start:footer_start])
        alone = _MAGIC + footer + len(footer).to_bytes(4, "little") + _MAGIC
        described = parquet.read_metadata(pa.BufferReader(alone))
        if merged is None:
            merged = described
        else:
            merged.append_row_groups(described)
    if merged is not None:
        ending = pa.BufferOutputStream()
        merged.write_metadata_file(ending)
        file.write(ending.getvalue()[len(_MAGIC) :])


def _changed(data: io.BytesIO, kind: int, place: _Place, changes: dict[_Place, int]) -> bytes:
    """Copies one value, and adds to the integers in it that `changes` names."""
    if kind in (_I16, _I32, _I64):
        # The lowest bit is the sign. An offset of 0 stands for none.
        value = _read_varint(data)
        return _varint(value + 2 * changes.get(place, 0) if value or place == _ORDINAL else 0)
    if kind == _BINARY:
        size = _read_varint(data)
        return _varint(size) + data.read(size)
    if kind == _LIST:
        head = data.read(1)
        count = head[0] >> 4
        if count == 15:
            count = _read_varint(data)
            head += _varint(count)
        return head + b"".join(_changed(data, head[0] & 15, place, changes) for _ in range(count))
    if kind == _STRUCT:
        parts: list[bytes] = []
        field = 0
        while (head := data.read(1))[0]:
            if head[0] >> 4:
                field += head[0] >> 4
            else:
                field = _read_varint(data) >> 1
                head += _varint(field << 1)
            parts += head, _changed(data, head[0] & 15, (*place, field), changes)
        return b"".join(parts) + head
    return data.read({1: 0, 2: 0, _BYTE: 1, _DOUBLE: 8}[kind])


def _read_varint(data: io.BytesIO) -> int:
    (byte,) = data.read(1)
    return byte if byte < 128 else byte - 128 | _read_varint(data) << 7


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)
