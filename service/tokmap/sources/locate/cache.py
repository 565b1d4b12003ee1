"""Where tokmap keeps the files that it compiles unasked, and how it knows that one is still right."""

import fcntl
import functools
import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import xxhash

from tokmap import _kernels
from tokmap.sources.locate import scratch

# The compiler cannot import these, and so cannot be changed by them.
_ABOVE_COMPILER = frozenset({"cli", "corpora", "server", "training", "verify", "__pycache__"})

logger = logging.getLogger("tokmap")


@functools.cache
def code_digest(package: Path = Path(__file__).parents[2]) -> str:
    """Of the Python that makes a .tok file, as installs from git may differ under one version number."""
    digest = xxhash.xxh3_64()
    for folder, subfolders, names in os.walk(package):
        subfolders[:] = sorted(set(subfolders) - _ABOVE_COMPILER)
        for name in sorted(names):
            if name.endswith((".py", ".txt")):
                digest.update(Path(folder, name).read_bytes())
    return digest.hexdigest()


def compiler_digest() -> str:
    """With the extension too, whose bytes differ between machines and so are never stored in a file."""
    return xxhash.xxh3_64_hexdigest(code_digest().encode() + Path(_kernels.__file__).read_bytes())


def folders(key: str) -> Iterator[Path]:
    """The places for the compiled file with this key, best first."""
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 - never raises
    cache = Path(os.environ.get("TOKMAP_CACHE_DIR") or Path(caches, "tokmap"))
    if not str(cache).startswith("~"):
        yield cache / key
    with suppress(OSError):
        folder = scratch.folder()
        logger.warning("using a temporary file, so the next start will compile again")
        yield folder


@contextmanager
def turn(folder: Path) -> Iterator[None]:
    """Makes processes that start together compile once. Without locks all do, safely, as each renames."""
    with ExitStack() as stack:
        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
