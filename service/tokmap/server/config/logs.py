"""Logs on standard error, as text or as one JSON object a line. Writing one never waits for the reader.

Unless standard error is a file, every process of the server writes its lines into one pipe, and drops them
when that is full. A thread of the front process copies from the pipe to standard error.
"""

import contextlib
import fcntl
import io
import logging
import mmap
import os
import stat
import sys
import threading
import time
from datetime import UTC, datetime

import orjson

_PIPE_BYTES = 1 << 20
# The thread lets lines gather for this long, so that it seldom asks for the interpreter's lock.
_GATHER_SECONDS = 0.01
_LAST_LINES_SECONDS = 1


class _Handler(logging.Handler):
    descriptor = 2

    def __init__(self) -> None:
        super().__init__()
        # Shared with the forked processes.
        self.dropped = memoryview(mmap.mmap(-1, 8)).cast("Q")

    def emit(self, record: logging.LogRecord) -> None:
        # A line that cannot be formatted is dropped too, since logging must not raise.
        with contextlib.suppress(Exception):
            line = f"{self.format(record)}\n".encode(errors="backslashreplace")
            if os.write(self.descriptor, line) == len(line):
                return
        self.dropped[0] += 1


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "pid": record.process,
            "message": super().format(record).encode(errors="backslashreplace").decode(),
        } | getattr(record, "fields", {})
        return orjson.dumps(entry).decode()


class _LoggedStream(io.TextIOBase):
    """Stands in for `sys.stderr`, so that what libraries and the interpreter print becomes JSON too."""

    def write(self, text: str) -> int:
        if message := text.strip():
            logging.getLogger().warning("%s", message)
        return len(text)


handler = _Handler()


def start() -> None:
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    if not stat.S_ISREG(os.fstat(2).st_mode):
        pipe, handler.descriptor = os.pipe()
        os.set_blocking(handler.descriptor, False)
        with contextlib.suppress(AttributeError, OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        threading.Thread(target=_copy, args=[pipe], name="tokmap-log", daemon=True).start()


def configure(log_format: str, level: str) -> None:
    text = logging.Formatter("%(asctime)s %(levelname)-7s %(message)s", "%Y-%m-%d %H:%M:%S")
    handler.setFormatter(_JsonFormatter() if log_format == "json" else text)
    logging.getLogger("tokmap").setLevel(level.upper())
    if log_format == "json":
        os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
        sys.stderr = _LoggedStream()


def finish() -> None:
    """Gives the last lines a moment to be read."""
    for thread in threading.enumerate():
        if thread.name == "tokmap-log":
            with contextlib.suppress(OSError):
                os.write(handler.descriptor, b"\0")
            thread.join(_LAST_LINES_SECONDS)


def _copy(pipe: int) -> None:
    """Until `finish` writes a zero byte."""
    while True:
        data = os.read(pipe, _PIPE_BYTES)
        lines = data.removesuffix(b"\0")
        try:
            while lines:
                lines = lines[os.write(2, lines) :]
        except OSError:
            handler.dropped[0] += lines.count(b"\n")
        if data.endswith(b"\0"):
            return
        time.sleep(_GATHER_SECONDS)
