"""Parquet and Arrow files as blocks of rows."""

import contextlib
import itertools
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tokmap._kernels import Documents
from tokmap.corpora import recognition, streams
from tokmap.corpora.blocks import CHAT_OPTIONS, NOT_JSON, NOT_STRING, NOT_UTF8, Block, Record
from tokmap.corpora.corpus import in_order
from tokmap.corpora.recognition import Reading
from tokmap.errors import InputError
from tokmap.runtime.jobs import arrow
from tokmap.runtime.jobs.arrow import pa

_FIRST_ROWS, _MOST_ROWS = 16, 1 << 16
_UNPACKED_AHEAD, _MOST_READERS = 1 << 23, 8
_LISTS = pa.ListType, pa.LargeListType, pa.FixedSizeListType


class Rows(Block):
    unit = "row"

    def __init__(self, file: str, reading: Reading, batch: pa.RecordBatch, holds_chats: bool) -> None:
        super().__init__(file, reading)
        self.batch, self.size, self.holds_chats = batch, len(batch), holds_chats

    def documents(self) -> Documents:
        column = self.batch.column(self.field)
        if self.holds_chats:
            raise InputError(f"its column {self.field!r} holds chats, which only `tokmap encode` takes")
        for row in np.flatnonzero(~arrow.presence(column)).tolist():
            self.reject(row + 1, NOT_STRING.format(self.field))
        return self.texts()

    def texts(self) -> Documents:
        """Like `documents`, but a null is passed over, and is not bad."""
        column = self.batch.column(self.field)
        if (documents := arrow.documents_of(column)) is None:
            for row in arrow.broken_rows(column):
                self.reject(row + 1, NOT_UTF8)
            documents = arrow.documents_of(self.good_rows().column(self.field))
        assert documents is not None
        return documents

    def records(self) -> Iterator[tuple[int, Record]]:
        """With only the columns that make up a chat."""
        names = [name for name in (self.field, *CHAT_OPTIONS) if name in self.batch.schema.names]
        columns = {name: self.batch.column(name) for name in names}
        for row in range(self.size):
            try:
                record = {name: _as_written(each[row].as_py(), each.type) for name, each in columns.items()}
                if isinstance(record[self.field], str):
                    record[self.field] = json.loads(record[self.field])
            except (ValueError, RecursionError) as error:
                self.reject(row + 1, NOT_UTF8 if isinstance(error, UnicodeError) else NOT_JSON)
            else:
                yield row + 1, record

    def good_rows(self) -> pa.RecordBatch:
        if not self.reasons:
            return self.batch
        # By slices, since pyarrow cannot filter every type.
        gaps = itertools.pairwise([0, *sorted(self.reasons), self.size + 1])
        return pa.concat_batches([self.batch[after : before - 1] for after, before in gaps])


def blocks(
    name: str,
    magic: bytes,
    reading: Reading,
    all_columns: bool,
    threads: int,
    advance: Callable[[int], object],
) -> Iterator[Rows]:
    field = reading.text_field
    if reading.plain:
        raise InputError(f"{streams.label(name)} is a table, and not plain text")
    with _opened(name) as file:
        schema = _schema(file, magic)
        _check_column(name, schema, field)
        wanted = [each for each in schema.names if all_columns or each in (field, *CHAT_OPTIONS)]
        is_parquet = magic == recognition.PARQUET
        batches = (
            _parquet_batches(file, wanted, threads) if is_parquet else _arrow_batches(file, magic, wanted)
        )
        holds_chats, reported = None, 0
        for batch, share in batches:
            holds_chats = _holds_chats(batch.column(field)) if holds_chats is None else holds_chats
            advance(int(share * file.size()) - reported)
            reported = int(share * file.size())
            yield Rows(name, reading, batch, bool(holds_chats))


def schema_of(name: str) -> pa.Schema | None:
    """None if it is not a table. A pipe is left unread."""
    if name == streams.STANDARD_INPUT or not Path(name).is_file():
        return None
    with _opened(name) as file:
        magic = recognition.table_format(file.read_at(len(recognition.ARROW_FILE), 0))
        return None if magic is None else _schema(file, magic)


@contextlib.contextmanager
def _opened(name: str) -> Iterator[pa.NativeFile]:
    if name == streams.STANDARD_INPUT or not Path(name).is_file():
        raise InputError(f"{streams.label(name)} is a table, which cannot be read from a pipe; name its file")
    with pa.OSFile(os.fsencode(name)) as file:
        try:
            yield file
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{name} is damaged or cut short: {str(error).strip()}") from error


def _schema(file: pa.NativeFile, magic: bytes) -> pa.Schema:
    return _parquet(file).schema_arrow if magic == recognition.PARQUET else _arrow(file, magic).schema


def _check_column(name: str, schema: pa.Schema, field: str) -> None:
    if schema.names.count(field) != 1:
        columns = ", ".join(map(repr, schema.names[:20]))
        raise InputError(f"{name} has no single column {field!r}; name one of {columns} with --field")
    kind = schema.field(field).type
    if not arrow.is_text(kind) and not isinstance(kind, (*_LISTS, pa.JsonType)):
        raise InputError(f"the column {field!r} of {name} holds {kind}, and neither texts nor chats")


def _holds_chats(column: pa.Array) -> bool | None:
    """None if nulls do not tell. Many datasets keep each chat as a string of JSON."""
    if not arrow.is_text(column.type):
        return True
    if (first := next((value for value in column if value.is_valid), None)) is None:
        return None
    with contextlib.suppress(ValueError, RecursionError, TypeError):
        messages = json.loads(first.as_py())
        return bool(messages) and all(isinstance(each, dict) and "role" in each for each in messages)
    return False


def _parquet(file: pa.NativeFile, metadata: Any = None) -> Any:
    from pyarrow import parquet

    # With a buffer it reads page by page, and not a row group at once, which may have gigabytes.
    options = {"buffer_size": 1 << 16, "pre_buffer": False, "page_checksum_verification": True}
    return parquet.ParquetFile(file, metadata=metadata, arrow_extensions_enabled=True, **options)


def _parquet_batches(file: pa.NativeFile, columns: list[str], threads: int) -> Iterator[tuple[Any, float]]:
    """Each with the share of the file that has been read. Threads unpack the next row groups' starts."""
    metadata, done = _parquet(file).metadata, 0

    def started(group: int) -> Iterator[pa.RecordBatch]:
        batches = _row_group(_parquet(file, metadata), group, columns)
        return itertools.chain(take_bytes(batches, _UNPACKED_AHEAD), batches)

    threads = min(threads, _MOST_READERS)
    groups = in_order(started, range(metadata.num_row_groups), threads, ahead=threads)
    for batch in itertools.chain.from_iterable(groups):
        done += len(batch)
        yield batch, done / max(metadata.num_rows, done)
    if done != metadata.num_rows:
        raise pa.ArrowInvalid(f"it has {done:,} of its {metadata.num_rows:,} rows")


def _row_group(table: Any, group: int, columns: list[str]) -> Iterator[pa.RecordBatch]:
    """The size of one batch sets the rows of the next. The file's own sizes count a repeated text once."""
    for batch in table.iter_batches(_FIRST_ROWS, [group], columns, use_threads=False):
        fitting = len(batch) * streams.BLOCK_BYTES // max(batch.get_total_buffer_size(), 1)
        table.reader.set_batch_size(max(min(fitting, 16 * len(batch), _MOST_ROWS), 1))
        yield batch


def take_bytes(parts: Iterator[Any], size: int) -> list[Any]:
    """The next batches or tables, until they have `size` bytes."""
    taken = []
    for part in parts:
        taken.append(part)
        if (size := size - part.nbytes) <= 0:
            break
    return taken


def _arrow(file: pa.NativeFile, magic: bytes) -> Any:
    file.seek(0)
    return (pa.ipc.open_file if magic == recognition.ARROW_FILE else pa.ipc.open_stream)(file)


def _arrow_batches(file: pa.NativeFile, magic: bytes, columns: list[str]) -> Iterator[tuple[Any, float]]:
    """Each with the share of the file that has been read. A stored batch is read whole, and then cut."""
    reader = _arrow(file, magic)
    count = reader.num_record_batches if magic == recognition.ARROW_FILE else 0
    stored = map(reader.get_batch, range(count)) if magic == recognition.ARROW_FILE else reader
    for index, whole in enumerate(stored, 1):
        batch = whole.select(columns)
        # Arrow trusts a file's offsets. A text's own bytes are checked later, when its row can be named.
        batch.validate()
        step = max(len(batch) * streams.BLOCK_BYTES // max(batch.nbytes, 1), 1)
        for at in range(0, len(batch), step):
            yield batch.slice(at, step), index / count if count else file.tell() / file.size()


def _as_written(value: Any, kind: pa.DataType) -> Any:
    """A table gives each object every key that any has. Those nulls must not reach a prompt."""
    if value is None:
        return None
    if isinstance(kind, pa.StructType):
        present = (each for each in kind if value[each.name] is not None)
        return {each.name: _as_written(value[each.name], each.type) for each in present}
    if isinstance(kind, pa.MapType):
        return {key: _as_written(item, kind.item_type) for key, item in value}
    if isinstance(kind, _LISTS):
        return [_as_written(item, kind.value_type) for item in value]
    return json.loads(value) if isinstance(kind, pa.JsonType) else value
