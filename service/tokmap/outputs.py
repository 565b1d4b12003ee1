"""The one way to write a file. It appears whole or not at all, and never in place of a file that was read.

The bytes go to a hidden draft beside the file, which is renamed when it is complete. So a process that has
the old file open or mapped keeps the old contents.
"""

import contextlib
import io
import os
import signal
import threading
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from tokmap.errors import FileError

Name = str | os.PathLike[str]
# A file that the work reads, by its path or its descriptor.
Input = Name | int

_UNSYNCED_BYTES = 1 << 24


class _Draft(io.BufferedWriter):
    """Syncs a long file on another thread while it is written, which leaves little to wait for at the end."""

    _unsynced = 0
    _syncer: threading.Thread | None = None
    # The system reports a failed write only once, so a later sync would pass.
    _failure: OSError | None = None

    def write(self, data: Any) -> int:
        if self._unsynced >= _UNSYNCED_BYTES and not (self._syncer and self._syncer.is_alive()):
            self._unsynced, self._syncer = 0, threading.Thread(target=self._sync_so_far)
            self._syncer.start()
        size = super().write(data)
        self._unsynced += size
        return size

    def sync(self) -> None:
        self.flush()
        os.fsync(self.fileno())
        self.close()
        if self._failure:
            raise self._failure

    def close(self) -> None:
        if self._syncer:
            self._syncer.join()
        super().close()

    def _sync_so_far(self) -> None:
        try:
            os.fsync(self.fileno())
            if hasattr(os, "posix_fadvise"):
                # The pages are used again for what follows, and push nothing else out of memory.
                os.posix_fadvise(self.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        except OSError as error:
            self._failure = error


def write(path: Name, data: bytes, read: Iterable[Input] = ()) -> None:
    with replacing([path], read) as (file,), _naming(path):
        file.write(data)


def check(paths: Sequence[Name], read: Iterable[Input] = ()) -> None:
    """Raises now what `replacing` would raise, for work that takes long before it writes."""
    inputs = set(map(_identity, read)) - {None}
    for path in paths:
        with _naming(path):
            target = Path(os.path.realpath(path))
            if _identity(target) in inputs:
                raise FileError(f"{os.fspath(path)} is an input too; write to another place")
            if target.exists() and not target.is_file():
                raise FileError(f"cannot write {os.fspath(path)}: it is not a regular file")
            if not os.access(target.parent, os.W_OK):
                raise FileError(f"cannot write {os.fspath(path)}: its folder is missing or read-only")


@contextlib.contextmanager
def replacing(paths: Sequence[Name], read: Iterable[Input] = ()) -> Iterator[list[BinaryIO]]:
    """Gives a file to write for each path. The first path is only ever there beside its own companions."""
    check(paths, read)
    targets = [Path(os.path.realpath(path)) for path in paths]
    drafts = [target.with_name(f".{target.name[:50]}.{os.urandom(6).hex()}.tmp") for target in targets]
    files: list[_Draft] = []
    with _removing(drafts):
        try:
            for path, draft in zip(paths, drafts, strict=True):
                with _naming(path):
                    files.append(_Draft(io.FileIO(draft, "x")))
            yield [*files]
            with _naming(paths[0]):
                for file in files:
                    file.sync()
                if len(targets) > 1:
                    targets[0].unlink(missing_ok=True)
                for draft, target in zip(drafts[::-1], targets[::-1], strict=True):
                    draft.replace(target)
        finally:
            for file in files:
                # On a full disk, closing would fail again and hide the first error.
                with contextlib.suppress(OSError):
                    file.close()


def _identity(file: Input) -> tuple[int, int] | None:
    """The same for all the names and links that a file has."""
    try:
        status = os.stat(file)  # noqa: PTH116 - it takes a descriptor too
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


@contextlib.contextmanager
def _naming(path: Name) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FileError(f"cannot write {os.fspath(path)}: {error.strerror}") from error


@contextlib.contextmanager
def _removing(drafts: list[Path]) -> Iterator[None]:
    """Removes the drafts at the end, or when a signal would end the process without running any cleanup."""

    def remove() -> None:
        for draft in drafts:
            with contextlib.suppress(OSError):
                draft.unlink()

    def end(number: int, _frame: object) -> None:
        remove()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
        # A container's first process outlives its own signal.
        os._exit(128 + number)

    # A signal that is ignored, as under nohup, or that the program handles is left as it is.
    fatal = [each for each in (signal.SIGHUP, signal.SIGTERM) if signal.getsignal(each) == signal.SIG_DFL]
    caught = fatal if threading.current_thread() is threading.main_thread() else []
    for number in caught:
        signal.signal(number, end)
    try:
        yield
    finally:
        remove()
        for number in caught:
            signal.signal(number, signal.SIG_DFL)
