"""Finds the files of a source and digests them. It parses nothing, so serving may import it."""

import itertools
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import xxhash

from tokmap.errors import SourceError
from tokmap.lazy import cached_property
from tokmap.sources.documents import reading
from tokmap.sources.locate import file_names, gguf_choice, gguf_header, openai_names

# The largest published tokenizer files are under 40 MB.
MAX_FILE_BYTES = 128 * 2**20
_MAX_LISTED = 20_000

_HUB_ID = re.compile(
    r"(?P<repo>(\w[\w.-]*/)?\w[\w.-]*)(?P<subfolder>(/\w[\w.-]*)*)(:(?P<tag>\w[\w.-]*))?", re.ASCII
)


@dataclass(frozen=True)
class Origin:
    """The content of a source's files, by name, read once so that the digest is of what gets parsed."""

    label: str
    files: dict[str, bytes]
    # None for a source that is a file.
    folder: Path | None = None
    hub_id: str | None = None
    # Mistral's own tokenizer file, by name, which may be among `files` too.
    mistral: tuple[str, bytes] | None = None
    # As MistralInfo.weights.
    has_mistral_weights: bool | None = False
    # The name of an OpenAI encoding that adds special tokens to its rank file's.
    variant: str | None = None
    # Every path of the model, read or not.
    listing: Callable[[], list[str]] = list
    # For a file that is named inside a model's folder, that folder, which is what an engine loads.
    around: "Origin | None" = None

    def tokenizer_subfolders(self) -> list[str]:
        paths = [Path(path) for path in self.listing() if "/" in path and "/." not in f"/{path}"]
        wanted = file_names.PIPELINE, *file_names.VOCABULARIES
        return sorted({path.parent.as_posix() for path in paths if file_names.matches(path.name, wanted)})

    @property
    def vocabularies(self) -> dict[str, bytes]:
        """The files that define tokens, as opposed to config files."""
        if self.folder is None:
            return self.files
        return {
            name: data
            for name, data in self.files.items()
            if not file_names.matches(name, file_names.CONFIGS)
        }

    @cached_property
    def digest(self) -> str:
        """Depends on contents, and on names only inside a folder, where they have a meaning."""
        if self.around:
            return self._digest(self.files, self.around.digest)
        if self.mistral is None:
            return self._digest(self.files, self.variant or False)
        return self._digest(self.files | dict([self.mistral]), ("mistral", self.has_mistral_weights))

    @property
    def cache_key(self) -> str:
        """The digest, and the names that bear on how the files are read."""
        versions = [name.rpartition(".")[2] for name in self.files if file_names.mistral_version(name)]
        return xxhash.xxh3_128_hexdigest(ascii((self.digest, self.hub_id, versions)).encode())

    def _digest(self, files: dict[str, bytes], more: object) -> str:
        parts = sorted(
            (name if self.folder else "", xxhash.xxh3_128_hexdigest(data)) for name, data in files.items()
        )
        return xxhash.xxh3_128_hexdigest(ascii((parts, more)).encode())


def is_hub_id(source: str | os.PathLike[str]) -> bool:
    """A local path wins over a Hub id, and a mistyped file name is not looked for on the Hub."""
    if not isinstance(source, str) or not (found := _HUB_ID.fullmatch(source)):
        return False
    if source.lower().endswith(file_names.GGUF) and not found["subfolder"]:
        return False
    local = source.partition("/")[0] if found["subfolder"] else source
    return Path(source).suffix not in file_names.SUFFIXES and not os.path.lexists(local)


def model_name(source: str | os.PathLike[str]) -> str:
    """A Hub id, a folder's name, or a file's name without its suffix."""
    if is_hub_id(source) or openai_names.encoding_of(source):
        return os.fspath(source)
    path = Path(os.path.abspath(source))  # noqa: PTH100 - resolve() would name a link's target
    return path.name if os.path.isdir(path) else path.stem  # noqa: PTH112


def locate(source: str | os.PathLike[str], revision: str | None = None) -> Origin:
    """Reads a file, the tokenizer files of a folder, or those of a Hub model."""
    label = os.fspath(source)
    if encoding := openai_names.encoding_of(source):
        if revision is not None:
            raise SourceError(f"{label}: a revision applies only to a Hub id, and this is an OpenAI name")
        variant = encoding if encoding in openai_names.VARIANTS else None
        return Origin(label, {f"{encoding}.tiktoken": openai_names.rank_file(encoding)}, variant=variant)
    if is_hub_id(source):
        return _read_hub(label, revision)
    if not label:
        raise SourceError("the source is an empty string; name a file, a model folder or a Hub id")
    if revision is not None:
        raise SourceError(f"{label}: a revision applies only to a Hub id, and this is a local path")
    path = Path(source)
    if os.path.isdir(path):  # noqa: PTH112 - unlike Path.is_dir, it never raises
        origin = _read_folder(label, path)
        if origin.vocabularies or not (models := gguf_choice.candidates(origin.listing())):
            return origin
        path /= gguf_choice.choose(label, models)
    files = {path.name: read_file(path)}
    if (partner := file_names.partner(path.name)) and path.with_name(partner).is_file():
        files[partner] = read_file(path.with_name(partner))
    is_models = file_names.is_customary(path.name) and _has_configs(path.parent)
    return Origin(label, files, around=_read_folder(str(path.parent), path.parent) if is_models else None)


def _has_configs(folder: Path) -> bool:
    """Programs of every kind have a config.json, so that one counts only if it is a model's."""
    names = file_names.TOKENIZER_CONFIG, file_names.TEMPLATE, file_names.MISTRAL_CONFIG
    config = folder / file_names.MODEL_CONFIG
    return any((folder / name).is_file() for name in names) or (
        config.is_file() and b'"model_type"' in read_file(config)
    )


def _read_hub(label: str, revision: str | None) -> Origin:
    from tokmap.sources.locate import gguf_hub, hub

    address, _, tag = label.partition(":")
    repo_id, subfolder = "/".join(address.split("/")[:2]), "/".join(address.split("/")[2:])
    snapshot, name = hub.download(repo_id, revision, subfolder), subfolder
    if not name.lower().endswith(file_names.GGUF):
        listed = None if snapshot.paths is None else hub.under(subfolder, snapshot.paths)
        origin = _read_folder(label, snapshot.folder / subfolder, listed, repo_id)
        models = gguf_choice.candidates(origin.listing()) if tag or not origin.vocabularies else []
        if not models and not tag:
            return origin
        name = Path(subfolder, gguf_choice.choose(label, models, tag)).as_posix()
    with reading(label):
        header = gguf_hub.header_file(repo_id, snapshot, name)
    return Origin(label, {name: header if isinstance(header, bytes) else read_file(header)}, hub_id=repo_id)


def read_file(path: Path) -> bytes:
    """Of a GGUF model, only the header."""
    try:
        with path.open("rb") as file:
            if file.peek(4).startswith(gguf_header.MAGIC):
                with reading(str(path)):
                    return bytes(gguf_header.Header(file.read).data)
            too_large = os.fstat(file.fileno()).st_size > MAX_FILE_BYTES
            data = b"" if too_large else file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise SourceError(f"cannot read {path}: {error.strerror}") from error
    except ValueError as error:  # a NUL in the path
        raise SourceError(f"cannot read {str(path)!r}: {error}") from error
    if too_large or len(data) > MAX_FILE_BYTES:
        raise SourceError(f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB, the limit for a source file")
    return data


def _listing(folder: Path) -> list[str]:
    """The paths in a folder, two subfolders deep."""
    found = (path.relative_to(folder) for depth in ("*", "*/*", "*/*/*") for path in folder.glob(depth))
    return [path.as_posix() for path in itertools.islice(found, _MAX_LISTED)]


def _read_folder(
    label: str, folder: Path, listed: list[str] | None = None, hub_id: str | None = None
) -> Origin:
    """`listed` is the Hub's listing: every path of the model, fetched or not."""
    try:
        names = set() if hub_id and not folder.exists() else {entry.name for entry in folder.iterdir()}
        wanted = file_names.read_from(names)
        paths = {path for pattern in wanted for path in folder.glob(pattern)}
        paths = {path for path in paths if not path.is_dir() and not path.name.startswith(".")}
    except OSError as error:
        raise SourceError(f"cannot read {folder}: {error.strerror}") from error
    # glob passes over a dangling link, as in a Hub snapshot copied without its blobs.
    paths |= {folder / name for name in names.intersection(wanted) if not (folder / name).exists()}
    files = {path.relative_to(folder).as_posix(): read_file(path) for path in sorted(paths)}
    origin = Origin(
        label, files, folder, hub_id, listing=lambda: _listing(folder) if listed is None else listed
    )
    own = sorted(name for name in names if file_names.matches(name, file_names.MISTRAL))
    if not own:
        return origin
    name = file_names.TEKKEN if file_names.TEKKEN in own else own[-1]
    data = files[name] if name in files else read_file(folder / name)
    weights = _has_mistral_weights(origin.listing(), is_whole=listed is not None)
    return replace(origin, mistral=(name, data), has_mistral_weights=weights)


def _has_mistral_weights(paths: list[str], *, is_whole: bool) -> bool | None:
    """Whether the model that the engine runs has them, though `paths` may be a copy without any weights."""
    if any(file_names.matches(Path(path).name, [file_names.MISTRAL_WEIGHTS]) for path in paths):
        return True
    if is_whole or any(file_names.matches(path, file_names.WEIGHTS) for path in paths):
        return False
    # Mistral's weights come with this config, and other weights never do.
    if file_names.MISTRAL_CONFIG in paths:
        return True
    # With neither config, only the tokenizer's files were copied, and those of both formats.
    return None if file_names.MODEL_CONFIG not in paths and file_names.TOKENIZER_CONFIG in paths else False
