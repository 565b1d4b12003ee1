"""Opens any source as a compiled model, compiling it only when no earlier result can be used.

Opening a .tok file imports nothing of `sources` or `compiler`, and reusing one only `sources.locate`.
"""

import fcntl
import logging
import os
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import xxhash

from tokmap.errors import FileError
from tokmap.format import spec_sections
from tokmap.format.container import LAYOUT_VERSION, MAGIC, TokFile
from tokmap.runtime.model import CompiledModel
from tokmap.spec import ModelInfo

if TYPE_CHECKING:
    from tokmap.sources.locate.origin import Origin

COMPILED_NAME = "model.tok"
# The folders above this module, which the compiler cannot import and so cannot be changed by.
_ABOVE_COMPILER = frozenset({"cli", "server", "training", "verify", "__pycache__"})

logger = logging.getLogger("tokmap")
Progress = Callable[[str], None]


class Loaded(NamedTuple):
    model: CompiledModel
    name: str
    # Whether this call had to build the tables.
    compiled: bool


def open_compiled(path: str | os.PathLike[str], *, cache: bool = True) -> CompiledModel:
    """Maps a .tok file. Tables of another layout are built again, in memory."""
    file = _map(path)
    if file.layout_version == LAYOUT_VERSION:
        return CompiledModel(file, cache)
    from tokmap import compiler

    warnings.warn(
        f"{file.path} has tables of layout {file.layout_version}, not {LAYOUT_VERSION}, so they are rebuilt "
        "at every start; compile it again to open it at once",
        stacklevel=3,
    )
    with spec_sections.trusting(file, "tables"):
        return CompiledModel(file, cache, compiler.build(spec_sections.read_spec(file)))


def load(
    source: str, *, revision: str | None = None, progress: Progress | None = None, beside: bool = True
) -> Loaded:
    """With `beside` false, a folder's model.tok is used when it is current, but never written."""
    loaded = _load(source, revision, progress, beside)
    if loaded.model.lacks_engine_pipeline:
        logger.warning(
            "%s lacks the engine's pipeline, so chats and vLLM's routes may get other ids than the engine's; "
            "compile it again from the model's folder or Hub id",
            loaded.model.file.path,
        )
    return loaded


def _load(source: str, revision: str | None, progress: Progress | None, beside: bool) -> Loaded:
    if revision is None and _is_compiled(Path(source)):
        model = open_compiled(source)
        return Loaded(model, Path(source).stem, model.is_rebuilt)

    from tokmap.sources.locate.origin import is_hub_id, locate, model_name

    name = model_name(source)
    origin = locate(source, revision)
    own_folder = None if is_hub_id(source) else origin.folder
    if own_folder is not None:
        kept = own_folder / COMPILED_NAME
        alone = not origin.vocabularies and os.path.lexists(kept)
        if file := (_map(kept) if alone else _map_current(kept, origin, explain=True)):
            if file.layout_version == LAYOUT_VERSION:
                return Loaded(CompiledModel(file, True), name, compiled=False)
            if beside:
                _replace_tables(kept, progress)
            return Loaded(open_compiled(kept), name, compiled=True)

    for folder in _folders(origin, own_folder if beside else None):
        try:
            model, compiled = _open_or_compile(folder, origin, progress)
        except (OSError, FileError) as error:
            logger.warning("cannot keep the compiled tokenizer in %s: %s", folder, error)
        else:
            return Loaded(model, name, compiled)
    raise FileError(f"{source} must be compiled, and no folder is writable; set TOKMAP_CACHE_DIR to one")


def _map(path: str | os.PathLike[str]) -> TokFile:
    return TokFile(os.fspath(Path(path).absolute()))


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


def _map_current(path: Path, origin: "Origin", *, explain: bool = False) -> TokFile | None:
    try:
        file = _map(path)
        info = spec_sections.read_settings(file).info
        if info.source_digest != (origin.digest if info.engine else origin.first_release_digest):
            problem = f"{path} was made from another source"
        elif info.engine is None and not _has_options(info, origin):
            problem = f"{path} is of an earlier release, which read less of the model's configs"
        else:
            return file
    except FileError as error:
        problem = str(error)
    if explain and os.path.lexists(path):
        logger.warning("%s; it will not be used", problem)
    return None


def _has_options(info: ModelInfo, origin: "Origin") -> bool:
    """Whether compiling `origin` again could lose an option that a first release's file was given."""
    from tokmap.sources import reader

    return info.source_format in ("tiktoken", "flat") or reader.has_own_length(info, origin)


def _replace_tables(path: Path, progress: Progress | None) -> None:
    """Compiles a file's own Spec again, which keeps the options that it was compiled with."""
    from tokmap import compiler

    with _turn(path.parent):
        file = _map(path)
        if file.layout_version != LAYOUT_VERSION and os.access(path.parent, os.W_OK):
            logger.info("%s has tables of layout %d; replacing them", path, file.layout_version)
            try:
                with spec_sections.trusting(file, "tables"):
                    compiler.write(spec_sections.read_spec(file), path, progress)
            except FileError as error:
                logger.warning("%s", error)


def _folders(origin: "Origin", own_folder: Path | None) -> Iterator[Path]:
    """The places for a compiled file, best first."""
    from tokmap.sources.locate import scratch

    if own_folder is not None:
        yield own_folder
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 - never raises
    cache = Path(os.environ.get("TOKMAP_CACHE_DIR") or Path(caches, "tokmap"))
    if not str(cache).startswith("~"):
        yield cache / f"{origin.cache_key}-{_compiler_version()}"
    with suppress(OSError):
        folder = scratch.folder()
        logger.warning("using a temporary file, so the next start will compile again")
        yield folder


def _compiler_version(package: Path = Path(__file__).parent) -> str:
    """A digest of the code that makes a .tok, as installs from git may differ under one number."""
    from tokmap import _kernels

    # An editable install keeps the extension apart from the Python files.
    digest = xxhash.xxh3_64(Path(_kernels.__file__).read_bytes())
    for folder, subfolders, names in os.walk(package):
        subfolders[:] = sorted(set(subfolders) - _ABOVE_COMPILER)
        for name in sorted(names):
            digest.update(Path(folder, name).read_bytes())
    return digest.hexdigest()


def _open_or_compile(folder: Path, origin: "Origin", progress: Progress | None) -> tuple[CompiledModel, bool]:
    path = folder / COMPILED_NAME
    folder.mkdir(parents=True, exist_ok=True)
    with _turn(folder):
        if (file := _map_current(path, origin)) and file.layout_version == LAYOUT_VERSION:
            logger.info("using %s, compiled earlier from %s", path, origin.label)
            return CompiledModel(file, True), False
        if not os.access(folder, os.W_OK):
            raise FileError("it is read-only")

        from tokmap import compiler
        from tokmap.sources import reader

        logger.info("%s is not compiled; compiling it to %s", origin.label, path)
        started = time.monotonic()
        compiler.write(reader.read_origin(origin), path, progress)
        logger.info("compiled %s in %.1f s", origin.label, time.monotonic() - started)
        return open_compiled(path), True


@contextmanager
def _turn(folder: Path) -> Iterator[None]:
    """Makes processes that start together compile once. Without locks all do, safely, as each renames."""
    with ExitStack() as stack:
        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
