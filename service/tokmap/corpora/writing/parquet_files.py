"""Writes a corpus as one Parquet file: its own columns, `input_ids` and, for chats, `assistant_mask`."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import orjson

from tokmap import outputs
from tokmap._kernels import Documents
from tokmap.corpora import streams, tables
from tokmap.corpora.blocks import NOT_STRING, Block, Record
from tokmap.corpora.files import Files
from tokmap.corpora.writing import row_groups
from tokmap.corpora.writing.encoder import Encoder
from tokmap.corpora.writing.id_files import Written, refuse_empty
from tokmap.corpora.writing.json_columns import Columns
from tokmap.errors import InputError
from tokmap.runtime.jobs.arrow import list_array, pa, presence
from tokmap.runtime.jobs.documents import Joined

IDS, MASK = "input_ids", "assistant_mask"
_ROW_GROUP_BYTES = 1 << 23

# The columns that encoding adds to a block's good rows.
_Added = dict[str, pa.Array]


def write(
    encoder: Encoder, corpus: Files, output: Path, threads: int, read: Iterable[outputs.Input]
) -> Written:
    schemas = {name: tables.schema_of(name) for name in corpus.names}
    others = [name for name, schema in schemas.items() if schema is None]
    if 0 < len(others) < len(schemas):
        raise InputError(f"{streams.label(others[0])} is not a table, as other inputs are; encode it apart")
    with outputs.replacing([output], read) as (file,):
        if others:
            parts = _of_records(encoder, corpus, threads, Path(file.name).parent)
        else:
            work = partial(_of_rows, encoder, _common_schema(schemas))
            parts = corpus.map_blocks(work, threads, all_columns=True)
        counts: list[Written] = []
        try:
            row_groups.write(file, _grouped(parts, counts), threads, {corpus.reading.text_field, IDS, MASK})
        except pa.ArrowException as error:
            raise InputError(f"the rows cannot be written to {output}: {error}") from error
        refuse_empty(len(counts))
    return Written(*map(sum, zip(*counts, strict=True)))


def _common_schema(schemas: dict[str, pa.Schema]) -> pa.Schema:
    common, *_ = schemas.values()
    for name, schema in schemas.items():
        try:
            common = pa.unify_schemas([common, schema], promote_options="permissive")
        except pa.ArrowException as error:
            raise InputError(f"the columns of {name} do not go with those before it: {error}") from error
    return common


def _of_rows(encoder: Encoder, schema: pa.Schema, block: Block) -> pa.Table:
    assert isinstance(block, tables.Rows)
    if block.holds_chats:
        added = _chats(encoder, block, block.records())
    else:
        ids, bounds = encoder.texts(block.texts())
        added = {IDS: list_array([ids], [bounds], presence(block.good_rows().column(block.field)))}
    table = pa.Table.from_batches([block.good_rows()])
    if table.schema != schema:
        table = pa.concat_tables([pa.Table.from_batches([], schema), table], promote_options="permissive")
    return _with(table, added)


def _of_records(encoder: Encoder, corpus: Files, threads: int, folder: Path) -> Iterator[pa.Table]:
    """The last record may still bring a column or change one's type, so all wait in a file until then."""

    def encode_block(block: Block) -> tuple[list[Record], _Added]:
        records = [(number, record) for number, record in block.records() if _is_sound(block, number, record)]
        if block.holds_chats:
            added = _chats(encoder, block, records)
        else:
            texts = [record[block.field] for _, record in records]
            ids, bounds = encoder.texts(Documents.of_texts([text for text in texts if text is not None]))
            added = {IDS: list_array([ids], [bounds], np.array([text is not None for text in texts], bool))}
        return [record for number, record in records if number not in block.reasons], added

    columns, count = Columns(), 0
    with tempfile.TemporaryFile(dir=folder) as spool:
        for records, added in corpus.map_blocks(encode_block, threads):
            columns.add(records)
            pickle.dump((records, added), spool)
            count += 1
        spool.seek(0)
        for _ in range(count):
            records, added = pickle.load(spool)
            if records:
                yield _with(columns.table(records), added)


def _is_sound(block: Block, number: int, record: Record) -> bool:
    if not block.holds_chats and not isinstance(record[block.field], str | None):
        block.reject(number, NOT_STRING.format(block.field))
        return False
    try:
        # It refuses what Parquet has no place for either: half a surrogate pair, a number past 64 bits.
        orjson.dumps(record)
    except orjson.JSONEncodeError as error:
        block.reject(number, f"cannot be kept in Parquet: {error}")
        return False
    return True


def _chats(encoder: Encoder, block: Block, records: Iterable[tuple[int, Record]]) -> _Added:
    ids, masks, present = [], [np.empty(0, np.int8)], []
    for number, record in records:
        if record[block.field] is None:
            present.append(False)
        elif chat := encoder.chat(block, number, record, with_mask=True):
            present.append(True)
            ids.append(chat[0])
            masks.append(chat[1])
    joined, rows = Joined.of(ids), np.array(present, bool)
    return {
        IDS: list_array([joined.ids], [joined.bounds], rows),
        MASK: list_array(masks, [joined.bounds], rows),
    }


def _with(table: pa.Table, added: _Added) -> pa.Table:
    """The columns of an earlier encoding give way."""
    table = table.drop_columns([name for name in added if name in table.schema.names])
    for name, column in added.items():
        table = table.append_column(name, column)
    return table


def _grouped(parts: Iterable[pa.Table], counts: list[Written]) -> Iterator[pa.Table]:
    """Joins the blocks into row groups, and notes the size of each."""
    names, parts = None, filter(len, parts)
    while taken := tables.take_bytes(parts, _ROW_GROUP_BYTES):
        group = pa.concat_tables(taken, promote_options="default")
        if group.schema.names != (names := names or group.schema.names):
            raise InputError("some of the inputs hold texts and others chats; encode them apart")
        counts.append(Written(sum(len(chunk.values) for chunk in group[IDS].chunks), len(group)))
        yield group
