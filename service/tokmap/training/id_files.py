"""Encodes a corpus into two .npy files: all ids, and where each document starts."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from tokmap._kernels import Documents
from tokmap.errors import FileError, InputError
from tokmap.runtime import encode
from tokmap.runtime.model import CompiledModel
from tokmap.training.corpus import Corpus

_COPIED_BYTES = 1 << 20


class Written(NamedTuple):
    ids: int
    documents: int
    dtype: np.dtype[Any]


def starts_path(output: Path) -> Path:
    return output.with_name(f"{output.name.removesuffix('.npy')}.starts.npy")


def write(
    model: CompiledModel,
    corpus: Corpus,
    output: Path,
    *,
    threads: int,
    end_token: str | None = None,
    add_special_tokens: bool = True,
    parse_special_tokens: bool = True,
    truncate: int | None = None,
) -> Written:
    end_id = None if end_token is None else model.token_to_id(end_token)
    if end_token is not None and end_id is None:
        raise InputError(f"the end token {end_token!r} is not in the vocabulary")
    options: dict[str, Any] = {"parse_special_tokens": parse_special_tokens, "truncate": truncate}
    # A post-processor may add an id that the vocabulary lacks.
    around = encode.ids(model, "", add_special_tokens, **options)
    dtype = np.min_scalar_type(max([model.vocab_size - 1, *around.tolist()]))
    ending = np.array([] if end_id is None else [end_id], np.uint32)

    def encode_block(documents: Documents) -> tuple[NDArray[Any], NDArray[Any]]:
        if model.kernels_add_specials and truncate is None:
            ids, starts = documents.encode(model.kernels, add_special_tokens, parse_special_tokens, end_id)
            return ids.astype(dtype, copy=False), starts
        each = [encode.ids(model, text, add_special_tokens, **options) for text in documents.texts()]
        joined = np.concatenate([ending[:0], *(part for ids in each for part in (ids, ending))])
        return joined.astype(dtype), np.cumsum([0, *(len(ids) + len(ending) for ids in each)])[:-1]

    id_count = document_count = 0
    with _replacing(output, starts_path(output)) as (ids_file, starts_file, spool):
        _write_header(ids_file, dtype, 0)
        for ids, starts in corpus.map(encode_block, threads):
            ids_file.write(ids.data)
            spool.write((starts.astype(np.int64) + id_count).data)
            id_count += len(ids)
            document_count += len(starts)
        _write_header(ids_file, dtype, id_count)
        # Only now is it known what type holds the starts.
        start_type = np.min_scalar_type(id_count)
        _write_header(starts_file, start_type, document_count)
        spool.seek(0)
        while data := spool.read(_COPIED_BYTES):
            starts_file.write(np.frombuffer(data, np.int64).astype(start_type).data)
    return Written(id_count, document_count, dtype)


def _write_header(file: BinaryIO, dtype: np.dtype[Any], count: int) -> None:
    """numpy leaves room in a header for any count."""
    file.seek(0)
    npy.write_array_header_1_0(file, {"descr": dtype.str, "fortran_order": False, "shape": (count,)})


@contextlib.contextmanager
def _replacing(first: Path, second: Path) -> Iterator[tuple[BinaryIO, BinaryIO, BinaryIO]]:
    """Gives a file for each, and a spare. The first is only ever there whole, and beside its own second."""
    targets = [Path(os.path.realpath(path)) for path in (first, second)]
    drafts = [path.with_name(f".{path.name[:50]}.{os.urandom(6).hex()}.tmp") for path in targets]
    with contextlib.ExitStack() as stack:
        files: list[BinaryIO] = []
        for target, draft in zip(targets, drafts, strict=True):
            if target.exists() and not target.is_file():
                raise FileError(f"cannot write {target}: it is not a regular file")
            try:
                files.append(stack.enter_context(draft.open("xb")))
            except OSError as error:
                raise FileError(f"cannot write {target}: {error.strerror}") from error
            stack.callback(draft.unlink, missing_ok=True)
        yield files[0], files[1], stack.enter_context(tempfile.TemporaryFile(dir=targets[1].parent))
        for file in files:
            file.flush()
            os.fsync(file.fileno())
        targets[0].unlink(missing_ok=True)
        drafts[1].replace(targets[1])
        drafts[0].replace(targets[0])
