"""Fetches a Hub model's tokenizer files into the Hub cache, or finds them there when offline."""

import errno
import json
import logging
from contextlib import suppress
from pathlib import Path

from huggingface_hub import HfApi, cached_assets_path, constants, errors, snapshot_download
from huggingface_hub.utils.tqdm import disable_progress_bars

from tokmap import outputs
from tokmap.errors import FileError, SourceError
from tokmap.sources.locate import file_names, scratch

# In the Hub's patterns * also matches a slash, and subfolders hold other models' files.
_SUBFOLDERS = ["*/*.model*", "*/*.tiktoken", "*/*.json"]
_UNWRITABLE = (errno.EROFS, errno.EACCES, errno.ENOTDIR)

# Most models lack most of the files that are asked for.
logging.getLogger("huggingface_hub._snapshot_download").addFilter(
    lambda record: not record.getMessage().startswith("No files matched")
)


def download(repo_id: str, revision: str | None, subfolder: str = "") -> Path:
    """The snapshot's folder. Weights are never fetched, nor vocabularies that tokenizer.json replaces."""
    try:
        try:
            return _download(repo_id, revision, subfolder, None)
        except OSError as error:
            if error.errno not in _UNWRITABLE:
                raise
            return _download(repo_id, revision, subfolder, scratch.folder())
    except Exception as error:  # The HTTP client's errors share no base with the library's own.
        meant = f"cannot read {repo_id}/{subfolder} here or as a subfolder of " if subfolder else ""
        raise SourceError(f"{meant}{repo_id}: {cause_of(error, revision)}") from error


def cached_files(repo_id: str) -> list[Path]:
    """The paths in all the model's snapshots."""
    return list(
        Path(constants.HF_HUB_CACHE, f"models--{repo_id.replace('/', '--')}").glob("snapshots/*/**/*")
    )


def listing(repo_id: str, snapshot: Path, subfolder: str = "") -> list[str]:
    """The paths under `subfolder` at the snapshot's commit. They are kept, for a start with no network."""
    kept, paths = None, None
    with suppress(OSError, ValueError):
        kept = cached_assets_path("tokmap", repo_id, snapshot.name) / "files.json"
        paths = json.loads(kept.read_bytes())
    if paths is None:
        try:
            paths = HfApi().list_repo_files(repo_id, revision=snapshot.name)
        except Exception:  # As in `download`. An engine with no network sees only the snapshot, too.
            paths = [path.relative_to(snapshot).as_posix() for path in snapshot.rglob("*")]
        else:
            with suppress(FileError):
                if kept:
                    outputs.write(kept, json.dumps(paths).encode())
    prefix = f"{subfolder}/" if subfolder else ""
    return [path.removeprefix(prefix) for path in paths if path.startswith(prefix)]


def _download(repo_id: str, revision: str | None, subfolder: str, cache: Path | None) -> Path:
    prefix = f"{subfolder}/" if subfolder else ""

    def fetch(revision: str | None, *patterns: str) -> Path:
        with disable_progress_bars():
            return Path(
                snapshot_download(
                    repo_id,
                    revision=revision,
                    cache_dir=cache,
                    allow_patterns=[prefix + pattern for pattern in patterns],
                    ignore_patterns=[prefix + pattern for pattern in _SUBFOLDERS],
                )
            )

    snapshot = fetch(revision, file_names.PIPELINE, *file_names.CONFIGS, *file_names.MISTRAL)
    if (snapshot / subfolder / file_names.PIPELINE).exists():
        return snapshot
    # A model of GGUF files alone would leave nothing for a start with no network to find.
    snapshot.mkdir(parents=True, exist_ok=True)
    # The folder is named after its commit, which keeps both halves on one even if the branch moves.
    return fetch(snapshot.name, *file_names.VOCABULARIES)


def cause_of(error: BaseException, revision: str | None) -> str:
    match error:
        case errors.GatedRepoError():
            return "the model is gated; accept its terms on the Hub and set HF_TOKEN to a token with access"
        case errors.RepositoryNotFoundError() | errors.HFValidationError():
            return "no such file, folder or Hub model (for a private model, set HF_TOKEN)"
        case errors.RevisionNotFoundError():
            return f"the Hub model has no revision {revision!r}"
        case errors.HfHubHTTPError() if (status := error.response.status_code) in (401, 403, 404):
            return (
                f"no such file or folder; the Hub answered {status}: the model is unknown, private or gated"
            )
        case errors.HfHubHTTPError():
            return f"the Hub answered with status {error.response.status_code}; try again later"
        case errors.OfflineModeIsEnabled():
            return "its files are not in the Hub cache, and HF_HUB_OFFLINE forbids fetching them"
        case errors.LocalEntryNotFoundError() if error.__cause__:
            return cause_of(error.__cause__, revision)
        case OSError() if error.errno in (*_UNWRITABLE, errno.ENOSPC):
            return f"cannot write to the Hub cache ({error.strerror}); set HF_HOME to a writable folder"
    detail = " ".join(str(error).split()) or type(error).__name__
    return f"its files are not in the Hub cache, and the Hub cannot be reached over the network ({detail})"
