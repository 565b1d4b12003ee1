"""Opens any source as a Tokenizer, compiling it only when no earlier result can be used."""

import fcntl
import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import xxhash

from . import scratch
from .errors import FileError
from .origin import Origin, is_hub_id, locate
from .tokenizer import Tokenizer
from .tokfile import MAGIC

COMPILED_NAME = "model.tok"

logger = logging.getLogger("tokmap")
Progress = Callable[[str], None]


class Loaded(NamedTuple):
    tokenizer: Tokenizer
    name: str
    # Whether this call had to compile.
    compiled: bool


def load(
    source: str, *, revision: str | None = None, progress: Progress | None = None, beside: bool = True
) -> Loaded:
    """With `beside` false, a folder's model.tok is used when it is current, but never written."""
    name = model_name(source)
    if revision is None and _is_compiled(Path(source)):
        return Loaded(Tokenizer.open(source), name, compiled=False)

    origin = locate(source, revision)
    own_folder = None if is_hub_id(source) else origin.folder
    if own_folder is not None:
        kept = own_folder / COMPILED_NAME
        if not origin.vocabularies and os.path.lexists(kept):
            return Loaded(Tokenizer.open(kept), name, compiled=False)
        if tokenizer := _open_current(kept, origin, explain=True):
            return Loaded(tokenizer, name, compiled=False)

    for folder in _folders(origin, own_folder if beside else None):
        try:
            tokenizer, compiled = _open_or_compile(folder, origin, progress)
        except (OSError, FileError) as error:
            logger.warning("cannot keep the compiled tokenizer in %s: %s", folder, error)
        else:
            return Loaded(tokenizer, name, compiled)
    raise FileError(f"{source} must be compiled, and no folder is writable; set TOKMAP_CACHE_DIR to one")


def model_name(source: str) -> str:
    """A Hub id, a folder's name, or a file's name without its suffix."""
    if is_hub_id(source):
        return source
    path = Path(os.path.abspath(source))  # noqa: PTH100 - resolve() would name a link's target
    return path.name if os.path.isdir(path) else path.stem  # noqa: PTH112


def _is_compiled(path: Path) -> bool:
    """By content, or else by name, so that a damaged .tok is refused as one. A pipe is left unread."""
    with suppress(OSError):
        if path.is_dir():
            return False
        if path.is_file():
            with path.open("rb") as file:
                if file.read(len(MAGIC)) == MAGIC:
                    return True
    return path.suffix == ".tok"


def _open_current(path: Path, origin: Origin, *, explain: bool = False) -> Tokenizer | None:
    try:
        tokenizer = Tokenizer.open(path)
        if tokenizer._info.source_digest == origin.digest:
            return tokenizer
        problem = f"{path} was made from another source"
    except FileError as error:
        problem = str(error)
    if explain and os.path.lexists(path):
        logger.warning("%s; it will not be used", problem)
    return None


def _folders(origin: Origin, own_folder: Path | None) -> Iterator[Path]:
    """The places for a compiled file, best first."""
    if own_folder is not None:
        yield own_folder
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 - never raises
    cache = Path(os.environ.get("TOKMAP_CACHE_DIR") or Path(caches, "tokmap"))
    if not str(cache).startswith("~"):
        yield cache / f"{origin.digest}-{_compiler_version()}"
    with suppress(OSError):
        folder = scratch.folder()
        logger.warning("using a temporary file, so the next start will compile again")
        yield folder


def _compiler_version() -> str:
    """A digest of the code that makes a .tok, as installs from git may differ under one number."""
    package = Path(__file__).parent
    digest = xxhash.xxh3_64()
    for pattern in "*.*", "compiler/*.*", "sources/*.*", "unicode/*.*":
        for path in sorted(package.glob(pattern)):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def _open_or_compile(folder: Path, origin: Origin, progress: Progress | None) -> tuple[Tokenizer, bool]:
    path = folder / COMPILED_NAME
    folder.mkdir(parents=True, exist_ok=True)
    with _turn(folder):
        if tokenizer := _open_current(path, origin):
            logger.info("using %s, compiled earlier from %s", path, origin.label)
            return tokenizer, False
        if not os.access(folder, os.W_OK):
            raise FileError("it is read-only")

        from . import compiler, sources

        logger.info("%s is not compiled; compiling it to %s", origin.label, path)
        started = time.monotonic()
        compiler.write(sources.read_origin(origin), path, progress)
        logger.info("compiled %s in %.1f s", origin.label, time.monotonic() - started)
        return Tokenizer.open(path), True


@contextmanager
def _turn(folder: Path) -> Iterator[None]:
    """Makes processes that start together compile once. Without locks all do, safely, as each renames."""
    with ExitStack() as stack:
        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
