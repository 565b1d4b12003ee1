"""How a compiled model travels in a pickle.

An ordinary pickle holds the file's bytes and no path. So it opens on any machine, and it is the same wherever
the file lies, which lets `datasets` find its cached results again. The machine that receives it keeps the
bytes in tokmap's cache, and all its processes map that one copy.

`multiprocessing` pickles a tokenizer again for each task, and stays on one machine, so it sends the path.
"""

import functools
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from tokmap import loading
from tokmap.errors import FileError
from tokmap.format.container import TokFile
from tokmap.runtime.model import CompiledModel

# A file's checksum lies within these first bytes.
_HEADER_BYTES = 16
# By checksum. A copy that stays in this process, or in a fork of it, needs no second file.
_open_files: WeakValueDictionary[int, TokFile] = WeakValueDictionary()


class Parcel:
    """Stands for a model in a pickle, and comes out of it as that model."""

    def __init__(self, model: CompiledModel) -> None:
        self.file, self.cache = model.file, model.cache
        _teach_multiprocessing()

    def __reduce__(self) -> tuple[Callable[..., CompiledModel], tuple[Any, ...]]:
        self.file.check()
        _open_files[self.file.checksum] = self.file
        return _from_bytes, (bytes(self.file.image), self.file.checksum, self.cache)


@functools.cache
def _teach_multiprocessing() -> None:
    """Not on import, which it would slow down. A pickler that exists already still sends the bytes."""
    from multiprocessing.reduction import ForkingPickler

    ForkingPickler.register(Parcel, _by_path)


def _by_path(parcel: Parcel) -> tuple[Callable[..., CompiledModel], tuple[Any, ...]]:
    file = parcel.file
    with suppress(OSError), Path(file.path).open("rb") as stored:
        if stored.read(_HEADER_BYTES) == file.image[:_HEADER_BYTES]:
            return _from_path, (file.path, file.checksum, parcel.cache)
    return parcel.__reduce__()


def _from_bytes(image: bytes, checksum: int, cache: bool) -> CompiledModel:
    if (file := _open_files.get(checksum)) is not None:
        return CompiledModel(file, cache)
    return loading.open_image(image, checksum, cache=cache)


def _from_path(path: str, checksum: int, cache: bool) -> CompiledModel:
    model = loading.open_compiled(path, cache=cache)
    if model.file.checksum != checksum:
        raise FileError(f"{path} has been replaced since this tokenizer was sent")
    return model
