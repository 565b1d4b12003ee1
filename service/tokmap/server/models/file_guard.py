"""Stops the server when a mapped file is overwritten in place, before an id from it is served.

A write changes a file's times before its bytes. So times that are the same after an answer was computed
show that it came from the right bytes. Other times may be only a `touch` or a rename: the checksum decides.
"""

import ctypes
import logging
import os
import signal
from collections.abc import Callable
from time import monotonic
from typing import NoReturn

from tokmap.errors import FileError
from tokmap.server.models.catalog import Catalog, Model

log = logging.getLogger("tokmap")

# One long write changes the times only as it begins, so new times are not trusted at once.
_SETTLE_SECONDS = 1


class _WatchedFile:
    def __init__(self, model: Model) -> None:
        self.model = model
        self._descriptor = model.compiled.file.fileno()
        self._stamp = self._read_stamp()
        self._settles_at = 0.0

    def check(self) -> None:
        stamp = self._read_stamp()
        if stamp != self._stamp:
            if stamp[0] != self._stamp[0]:
                self._stop(f"its size went from {self._stamp[0]} to {stamp[0]} bytes")
            self._stamp, self._settles_at = stamp, monotonic() + _SETTLE_SECONDS
        if self._settles_at:
            if monotonic() > self._settles_at:
                self._settles_at = 0
            self._verify()

    def _verify(self) -> None:
        try:
            self.model.compiled.file.check()
        except FileError:
            self._stop("its checksum changed")

    def _read_stamp(self) -> tuple[int, int, int]:
        status = os.fstat(self._descriptor)
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def _stop(self, cause: str) -> NoReturn:
        _exit(f"{self.model.compiled.file.path} was overwritten in place while being served: {cause}")


class FileGuard:
    def __init__(self, models: Catalog) -> None:
        self._files = {model.name: _WatchedFile(model) for model in models}

    def check(self, model: str) -> None:
        if model:
            self._files[model].check()

    def check_all(self) -> None:
        for file in self._files.values():
            file.check()


def explain_sigbus(models: Callable[[], Catalog]) -> object:
    """Reading past the end of a truncated file raises SIGBUS. Keep the result for as long as it may come."""

    def explain(_signal: int) -> None:
        paths = " or ".join(model.compiled.file.path for model in models())
        _exit(f"{paths} was overwritten in place while being served, or its disk failed: it cannot be read")

    # A Python handler would never run, since the read is repeated as soon as the signal returns.
    handler = ctypes.CFUNCTYPE(None, ctypes.c_int)(explain)
    ctypes.CDLL(None).signal(signal.SIGBUS, handler)
    return handler


def _exit(cause: str) -> NoReturn:
    log.critical("%s. Stopping. Replace a model file by rename, then reload.", cause)
    # Nothing more may be sent, so there is no orderly shutdown. The workers die with this process.
    os._exit(1)
