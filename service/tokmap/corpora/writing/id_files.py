"""Writes a corpus's ids as two .npy files: all the ids, and where each document starts."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from tokmap import outputs
from tokmap.corpora.blocks import Block
from tokmap.corpora.files import Files
from tokmap.corpora.writing.encoder import Encoder
from tokmap.errors import InputError

_COPIED_BYTES = 1 << 20


class Written(NamedTuple):
    ids: int
    documents: int


def starts_path(output: Path) -> Path:
    return output.with_name(f"{output.name.removesuffix('.npy')}.starts.npy")


def id_type(encoder: Encoder) -> np.dtype[Any]:
    return np.min_scalar_type(encoder.highest_id)


def write(
    encoder: Encoder, corpus: Files, output: Path, threads: int, read: Iterable[outputs.Input]
) -> Written:
    dtype = id_type(encoder)

    def encode_block(block: Block) -> tuple[NDArray[Any], NDArray[Any]]:
        ids, bounds = encoder.ids(block)
        return ids.astype(dtype, copy=False), bounds[:-1]

    id_count = document_count = 0
    with (
        outputs.replacing([output, starts_path(output)], read) as (ids_file, starts_file),
        tempfile.TemporaryFile(dir=Path(starts_file.name).parent) as spool,
    ):
        _write_header(ids_file, dtype, 0)
        for ids, starts in corpus.map_blocks(encode_block, threads):
            ids_file.write(ids.data)
            spool.write((starts.astype(np.int64) + id_count).data)
            id_count += len(ids)
            document_count += len(starts)
        refuse_empty(document_count)
        _write_header(ids_file, dtype, id_count)
        # Only now is it known what type holds the starts.
        start_type = np.min_scalar_type(id_count)
        _write_header(starts_file, start_type, document_count)
        spool.seek(0)
        while data := spool.read(_COPIED_BYTES):
            starts_file.write(np.frombuffer(data, np.int64).astype(start_type).data)
    return Written(id_count, document_count)


def refuse_empty(documents: int) -> None:
    """Otherwise a command that failed earlier in a pipeline would replace a good output with an empty one."""
    if not documents:
        raise InputError("the corpus has no documents, so nothing was written")


def _write_header(file: BinaryIO, dtype: np.dtype[Any], count: int) -> None:
    """numpy leaves room in a header for any count."""
    file.seek(0)
    npy.write_array_header_1_0(file, {"descr": dtype.str, "fortran_order": False, "shape": (count,)})
