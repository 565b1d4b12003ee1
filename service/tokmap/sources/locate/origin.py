"""Finds the files of a source and digests them. It parses nothing, so serving may import it."""

import fnmatch
import os
import re
from dataclasses import dataclass
from pathlib import Path

import xxhash

from tokmap.errors import SourceError
from tokmap.sources.locate import file_names

# The largest published tokenizer files are under 40 MB.
MAX_FILE_BYTES = 128 * 2**20

_HUB_ID = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)


@dataclass(frozen=True)
class Origin:
    """The content of a source's files, by name, read once so that the digest is of what gets parsed."""

    label: str
    files: dict[str, bytes]
    # None for a source that is a file.
    folder: Path | None = None
    has_mistral_files: bool = False

    @property
    def vocabularies(self) -> dict[str, bytes]:
        """The files that define tokens, as opposed to config files."""
        if self.folder is None:
            return self.files
        return {name: data for name, data in self.files.items() if not _is_config(name)}

    @property
    def digest(self) -> str:
        """Depends on contents, and on names only inside a folder, where they have a meaning."""
        parts = sorted(
            (name if self.folder else "", xxhash.xxh3_128_hexdigest(data))
            for name, data in self.files.items()
        )
        return xxhash.xxh3_128_hexdigest(ascii((parts, self.has_mistral_files)).encode())


def is_hub_id(source: str | os.PathLike[str]) -> bool:
    """A local path wins over a Hub id, and a mistyped file name is not looked for on the Hub."""
    return (
        isinstance(source, str)
        and _HUB_ID.fullmatch(source) is not None
        and Path(source).suffix not in file_names.SUFFIXES
        and not os.path.lexists(source)
    )


def model_name(source: str) -> str:
    """A Hub id, a folder's name, or a file's name without its suffix."""
    if is_hub_id(source):
        return source
    path = Path(os.path.abspath(source))  # noqa: PTH100 - resolve() would name a link's target
    return path.name if os.path.isdir(path) else path.stem  # noqa: PTH112


def locate(source: str | os.PathLike[str], revision: str | None = None) -> Origin:
    """Reads a file, the tokenizer files of a folder, or those of a Hub model."""
    label = os.fspath(source)
    if is_hub_id(source):
        from tokmap.sources.locate.hub import download

        return _read_folder(label, download(label, revision))
    if not label:
        raise SourceError("the source is an empty string; name a file, a model folder or a Hub id")
    if revision is not None:
        raise SourceError(f"{label}: a revision applies only to a Hub id, and this is a local path")
    path = Path(source)
    if os.path.isdir(path):  # noqa: PTH112 - unlike Path.is_dir, it never raises
        return _read_folder(label, path)
    files = {path.name: read_file(path)}
    for ending, other in file_names.PARTNERS.items():
        partner = path.with_name(path.name.removesuffix(ending) + other)
        if path.name.endswith(ending) and partner.is_file():
            files[partner.name] = read_file(partner)
    return Origin(label, files)


def read_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            too_large = os.fstat(file.fileno()).st_size > MAX_FILE_BYTES
            data = b"" if too_large else file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise SourceError(f"cannot read {path}: {error.strerror}") from error
    except ValueError as error:  # a NUL in the path
        raise SourceError(f"cannot read {str(path)!r}: {error}") from error
    if too_large or len(data) > MAX_FILE_BYTES:
        raise SourceError(f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB, the limit for a source file")
    return data


def _is_config(name: str) -> bool:
    return any(Path(name).match(pattern) for pattern in file_names.CONFIGS)


def _read_folder(label: str, folder: Path) -> Origin:
    try:
        names = {entry.name for entry in folder.iterdir()}
        wanted = (file_names.PIPELINE,) if file_names.PIPELINE in names else file_names.VOCABULARIES
        paths = {path for pattern in (*wanted, *file_names.CONFIGS) for path in folder.glob(pattern)}
        paths = {path for path in paths if not path.is_dir() and not path.name.startswith(".")}
    except OSError as error:
        raise SourceError(f"cannot read {folder}: {error.strerror}") from error
    # glob passes over a dangling link, as in a Hub snapshot copied without its blobs.
    paths |= {
        folder / name for name in names & {*wanted, *file_names.CONFIGS} if not (folder / name).exists()
    }
    files = {path.relative_to(folder).as_posix(): read_file(path) for path in sorted(paths)}
    return Origin(label, files, folder, any(fnmatch.filter(names, pattern) for pattern in file_names.MISTRAL))
