"""A last resort for writing, where the usual folders are read-only."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path


def folder() -> Path:
    """A new private folder, removed when this process exits. Raises OSError if there can be none."""
    try:
        path = tempfile.mkdtemp(prefix="tokmap-")
    except OSError:
        # A container with a read-only root still has this.
        path = tempfile.mkdtemp(prefix="tokmap-", dir="/dev/shm")
    atexit.register(_remove, path, os.getpid())
    return Path(path)


def _remove(path: str, owner: int) -> None:
    if os.getpid() == owner:  # A forked child inherits the handler.
        shutil.rmtree(path, ignore_errors=True)
