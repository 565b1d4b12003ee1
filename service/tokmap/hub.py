"""Fetches a Hub model's tokenizer files into the Hub cache, or finds them there when offline."""

from pathlib import Path

from huggingface_hub import errors, snapshot_download
from huggingface_hub.utils import disable_progress_bars

from .errors import SourceError
from .origin import CONFIG_FILES, PIPELINE_FILE, VOCABULARY_FILES


def download(repo_id: str, revision: str | None) -> Path:
    """The snapshot's folder. Weights are never fetched, nor vocabularies that tokenizer.json replaces."""
    folder = _snapshot(repo_id, revision, [PIPELINE_FILE, *CONFIG_FILES])
    if (folder / PIPELINE_FILE).exists():
        return folder
    # The folder is named after its commit, which keeps both halves on one even if the branch moves.
    return _snapshot(repo_id, folder.name, list(VOCABULARY_FILES))


def _snapshot(repo_id: str, revision: str | None, patterns: list[str]) -> Path:
    # In these patterns * also matches a slash, and other folders hold other models' files.
    elsewhere = ["*/*.model*", "*/*.tiktoken", "*/*.json"]
    try:
        with disable_progress_bars():
            return Path(
                snapshot_download(
                    repo_id, revision=revision, allow_patterns=patterns, ignore_patterns=elsewhere
                )
            )
    except Exception as error:  # The HTTP client's errors share no base with the library's own.
        raise SourceError(f"{repo_id}: {_cause(error, revision)}") from error


def _cause(error: BaseException, revision: str | None) -> str:
    match error:
        case errors.GatedRepoError():
            return "the model is gated; accept its terms on the Hub and set HF_TOKEN to a token with access"
        case errors.RepositoryNotFoundError() | errors.HFValidationError():
            return "no such file, folder or Hub model (for a private model, set HF_TOKEN)"
        case errors.RevisionNotFoundError():
            return f"the Hub model has no revision {revision!r}"
        case errors.HfHubHTTPError():
            return f"no such file or folder, and the Hub answered with status {error.response.status_code}"
        case errors.OfflineModeIsEnabled():
            return "its files are not in the Hub cache, and HF_HUB_OFFLINE forbids fetching them"
        case errors.LocalEntryNotFoundError() if error.__cause__:
            return _cause(error.__cause__, revision)
        case OSError(filename=str(path)):
            return (
                f"cannot write {path} in the Hub cache ({error.strerror}); set HF_HOME to a writable folder"
            )
    detail = " ".join(str(error).split()) or type(error).__name__
    return f"its files are not in the Hub cache, and the Hub cannot be reached ({detail})"
