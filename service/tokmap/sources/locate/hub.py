"""Fetches a Hub model's tokenizer files into the Hub cache, or finds them there when offline."""

import errno
from pathlib import Path

from huggingface_hub import errors, snapshot_download
from huggingface_hub.utils.tqdm import disable_progress_bars

from tokmap.errors import SourceError
from tokmap.sources.locate import file_names, scratch

# In the Hub's patterns * also matches a slash, and subfolders hold other models' files.
_SUBFOLDERS = ["*/*.model*", "*/*.tiktoken", "*/*.json"]
_UNWRITABLE = (errno.EROFS, errno.EACCES, errno.ENOTDIR)


def download(repo_id: str, revision: str | None) -> Path:
    """The snapshot's folder. Weights are never fetched, nor vocabularies that tokenizer.json replaces."""
    try:
        try:
            return _download(repo_id, revision, None)
        except OSError as error:
            if error.errno not in _UNWRITABLE:
                raise
            return _download(repo_id, revision, scratch.folder())
    except Exception as error:  # The HTTP client's errors share no base with the library's own.
        raise SourceError(f"{repo_id}: {_cause(error, revision)}") from error


def _download(repo_id: str, revision: str | None, cache: Path | None) -> Path:
    def fetch(revision: str | None, *patterns: str) -> Path:
        with disable_progress_bars():
            return Path(
                snapshot_download(
                    repo_id,
                    revision=revision,
                    cache_dir=cache,
                    allow_patterns=list(patterns),
                    ignore_patterns=_SUBFOLDERS,
                )
            )

    folder = fetch(revision, file_names.PIPELINE, *file_names.CONFIGS, *file_names.MISTRAL)
    # The folder is named after its commit, which keeps both halves on one even if the branch moves.
    return folder if (folder / file_names.PIPELINE).exists() else fetch(folder.name, *file_names.VOCABULARIES)


def _cause(error: BaseException, revision: str | None) -> str:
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
            return _cause(error.__cause__, revision)
        case OSError() if error.errno in (*_UNWRITABLE, errno.ENOSPC):
            return f"cannot write to the Hub cache ({error.strerror}); set HF_HOME to a writable folder"
    detail = " ".join(str(error).split()) or type(error).__name__
    return f"its files are not in the Hub cache, and the Hub cannot be reached over the network ({detail})"
