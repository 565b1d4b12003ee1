"""Opens any source as a compiled model, compiling it only when no earlier result can be used.

It writes only to tokmap's own cache, or where `compile` is told to. Opening a .tok file imports nothing of
`sources` or `compiler`, and reusing one imports only `sources.locate`.
"""

import logging
import os
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import xxhash

from tokmap import outputs
from tokmap.errors import FileError, SourceError
from tokmap.format import spec_sections
from tokmap.format.container import LAYOUT_VERSION, MAGIC, TokFile
from tokmap.runtime.model import CompiledModel
from tokmap.spec import COMPILED_NAME, NO_OPTIONS, CompileOptions

if TYPE_CHECKING:
    from tokmap.sources.locate.origin import Origin

logger = logging.getLogger("tokmap")
Progress = Callable[[str], None]
Source = str | os.PathLike[str]


class Loaded(NamedTuple):
    model: CompiledModel
    name: str
    # Whether this call had to build the tables.
    compiled: bool


def open_compiled(path: Source, *, cache: bool = True) -> CompiledModel:
    """Maps a .tok file. Tables of another layout are built again, in memory."""
    return _opened(_map(path), cache)


def load(
    source: Source,
    *,
    revision: str | None = None,
    options: CompileOptions = NO_OPTIONS,
    progress: Progress | None = None,
    cache: bool = True,
) -> Loaded:
    """Only a `source` that is a string can be a Hub id or an OpenAI name."""
    if revision is None and options == NO_OPTIONS and _is_compiled(Path(source)):
        model = open_compiled(source, cache=cache)
        return Loaded(model, Path(source).stem, model.is_rebuilt)

    from tokmap.sources.locate.origin import locate, model_name

    name, origin = model_name(source), locate(source, revision)
    if options == NO_OPTIONS and origin.folder and not origin.hub_id:
        found = _from_folder(origin.folder / COMPILED_NAME, origin)
        if isinstance(found, TokFile):
            model = _opened(found, cache)
            return Loaded(model, name, model.is_rebuilt)
        options = found

    def build(path: Path) -> None:
        from tokmap import compiler
        from tokmap.sources import reader

        logger.info("%s is not compiled; compiling it to %s", origin.label, path)
        started = time.monotonic()
        compiler.write(reader.read_origin(origin, options), path, progress)
        logger.info("compiled %s in %.1f s", origin.label, time.monotonic() - started)

    file, compiled = _from_cache(origin.label, _cache_key(origin, options), build)
    return Loaded(_opened(file, cache), name, compiled)


def open_image(image: bytes, checksum: int, *, cache: bool = True) -> CompiledModel:
    """Opens a .tok file's bytes through the cache, so that the processes of a machine share them."""
    file, _ = _from_cache("a pickled tokenizer", f"{checksum:016x}", lambda path: outputs.write(path, image))
    return _opened(file, cache)


def compile(
    source: Source, output: Source, revision: str | None, options: CompileOptions, progress: Progress | None
) -> None:
    from tokmap import compiler
    from tokmap.sources import reader
    from tokmap.sources.locate.origin import locate
    from tokmap.sources.locate.paths import files_read

    config = [] if options.config is None else files_read(options.config)
    outputs.check([output], files_read(source, compiled=False) + config)
    if progress:
        progress(f"Reading {os.fspath(source)}")
    compiler.write(reader.read_origin(locate(source, revision), options), output, progress)
    for problem in open_compiled(output).broken_templates():
        logger.warning("%s", problem)


def _map(path: Source) -> TokFile:
    return TokFile(os.fspath(Path(path).absolute()))


def _opened(file: TokFile, cache: bool) -> CompiledModel:
    if file.layout_version != LAYOUT_VERSION:
        from tokmap import compiler
        from tokmap.sources.transformers import stored

        warnings.warn(
            f"{file.path} has tables of layout {file.layout_version}, not {LAYOUT_VERSION}, so they are "
            "rebuilt at every start; compile it again to open it at once",
            stacklevel=4,
        )
        with spec_sections.trusting(file, "tables"):
            spec = spec_sections.read_spec(file)
            stored.restore_engine(spec)
            file.stand_in(*compiler.build(spec))
    return CompiledModel(file, cache)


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


def _from_folder(path: Path, origin: "Origin") -> TokFile | CompileOptions:
    """The model.tok that the user keeps in a folder, or else the options to compile the folder with."""
    from tokmap.sources.locate.cache import code_digest

    if not os.path.lexists(path):
        return NO_OPTIONS
    if not origin.vocabularies:
        return _map(path)
    try:
        file = _map(path)
        info = spec_sections.read_settings(file).info
    except FileError as error:
        logger.warning("%s; it will not be used", error)
        return NO_OPTIONS
    same_files = info.source_digest == origin.digest
    if same_files and info.code_digest == code_digest():
        return file

    stale = f"{path} was made {'by another version of tokmap' if same_files else 'from other files'}"
    advice = "run `tokmap compile` on the folder again, or remove the file"
    if info.options is None:
        if not same_files:
            raise SourceError(f"{stale}, perhaps with options that it does not record; {advice}")
        logger.warning("%s, and is used since it does not record its options; %s", stale, advice)
        return file
    # A file that does not name its compiler does not say either whether its length was given or derived.
    options = info.options if same_files or info.code_digest else NO_OPTIONS
    kept = " and ".join(name for name, value in asdict(options).items() if value is not None)
    logger.warning("%s, so only the folder is used%s; %s", stale, kept and f", with its {kept}", advice)
    return options


def _cache_key(origin: "Origin", options: CompileOptions) -> str:
    from tokmap.sources.locate.cache import compiler_digest
    from tokmap.sources.locate.origin import locate

    if options.config is not None:
        options = replace(options, config=locate(options.config).cache_key)
    return xxhash.xxh3_128_hexdigest(ascii((origin.cache_key, options, compiler_digest())).encode())


def _from_cache(label: str, key: str, write: Callable[[Path], None]) -> tuple[TokFile, bool]:
    """The file that the cache has under `key`, and whether `write` had to make it first."""
    from tokmap.sources.locate import cache

    for folder in cache.folders(key):
        path = folder / COMPILED_NAME
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with cache.turn(folder):
                with suppress(FileError):
                    file = _map(path)
                    logger.info("using %s, compiled earlier from %s", path, label)
                    return file, False
                if not os.access(folder, os.W_OK):
                    raise FileError("it is read-only")
                write(path)
                return _map(path), True
        except (OSError, FileError) as error:
            logger.warning("cannot keep the compiled tokenizer in %s: %s", folder, error)
    raise FileError(f"{label} must be compiled, and no folder is writable; set TOKMAP_CACHE_DIR to one")
