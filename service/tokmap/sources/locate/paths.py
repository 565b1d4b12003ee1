"""The paths that a source depends on, found without reading a file or asking the network."""

import os
from contextlib import suppress
from pathlib import Path

from tokmap.sources.locate import file_names, openai_names
from tokmap.sources.locate.origin import is_hub_id
from tokmap.spec import COMPILED_NAME

Source = str | os.PathLike[str]

_PATTERNS = (file_names.PIPELINE, *file_names.VOCABULARIES, *file_names.CONFIGS)


def is_local(source: Source) -> bool:
    return not is_hub_id(source) and not openai_names.encoding_of(source)


def pinned(source: Source) -> str:
    """A spelling that keeps its meaning: a path is not taken for a Hub id once it has gone missing."""
    name = os.fspath(source)
    return os.path.join(os.curdir, name) if name and is_local(source) else name  # noqa: PTH118 - keeps the dot


def watched(source: Source) -> list[Path]:
    """Every local path whose change or arrival can change what `source` loads as, absent ones included.

    Some are found by pattern, so ask again at each look. A Hub id or an OpenAI name has none.
    """
    if not is_local(source):
        return []
    path = Path(source)
    if os.path.isdir(path):  # noqa: PTH112 - unlike Path.is_dir, it never raises
        models = f"*{file_names.GGUF}", f"*/*{file_names.GGUF}"
        return _in_folder(path, COMPILED_NAME, *models, *file_names.WEIGHTS)
    partner = file_names.partner(path.name)
    beside = _in_folder(path.parent, *file_names.WEIGHTS) if file_names.is_customary(path.name) else []
    return [path, *([path.with_name(partner)] if partner else []), *beside]


def files_read(source: Source, *, compiled: bool = True) -> list[Path]:
    """The existing files that loading `source` may read, which no output should replace.

    With `compiled` false, a folder's model.tok is left out, as compiling the folder does not read it.
    """
    if encoding := openai_names.encoding_of(source):
        found = list(filter(None, [openai_names.cached_path(encoding)]))
    elif is_hub_id(source):
        from tokmap.sources.locate import hub

        found = hub.cached_files("/".join(os.fspath(source).partition(":")[0].split("/")[:2]))
    else:
        kept = Path(source, COMPILED_NAME)
        found = [path for path in watched(source) if compiled or path != kept]
    return [path for path in found if os.path.isfile(path)]  # noqa: PTH113 - as above


def _in_folder(folder: Path, *more: str) -> list[Path]:
    found = set()
    for pattern in (*_PATTERNS, *more):
        with suppress(OSError):
            found |= set(folder.glob(pattern)) if "*" in pattern else {folder / pattern}
    return sorted(found)
