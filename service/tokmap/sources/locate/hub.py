"""Fetches a Hub model's tokenizer files into the Hub cache, or finds them there when the Hub does not answer.

All that is remembered stays inside that cache, so one commit gives one answer with or without a network.
"""

import errno
import logging
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from huggingface_hub import HfApi, constants, errors, get_cached_repo_tree, get_session, snapshot_download
from huggingface_hub.utils.tqdm import disable_progress_bars

from tokmap import outputs
from tokmap.errors import FileError, SourceError
from tokmap.sources.locate import file_names, scratch

# How long the Hub may be silent, when the cache can stand in for it and when it cannot.
_BRIEF_SECONDS, _PATIENT_SECONDS = 5, 60
# In the Hub's patterns * also matches a slash, and subfolders hold other models' files.
_SUBFOLDERS = ["*/*.model*", "*/*.tiktoken", "*/*.json"]
_UNWRITABLE = (errno.EROFS, errno.EACCES, errno.ENOTDIR)
_COMMIT = re.compile(r"[0-9a-f]{40}")

logger = logging.getLogger("tokmap")
_client_lock = threading.RLock()

# Most models lack most of the files that are asked for.
logging.getLogger("huggingface_hub._snapshot_download").addFilter(
    lambda record: not record.getMessage().startswith("No files matched")
)


class Snapshot(NamedTuple):
    # Named after its commit.
    folder: Path
    # Every file of the commit, fetched or not. None if the cache has no listing and the Hub gave none.
    paths: list[str] | None
    # Why the Hub was not used.
    outage: str | None = None


def download(repo_id: str, revision: str | None, subfolder: str = "") -> Snapshot:
    """Weights are never fetched, nor vocabularies that tokenizer.json replaces."""
    cached = _cached(repo_id, revision)
    if cached and cached.folder.name == revision and cached.paths and not _absent(cached, subfolder):
        return cached
    try:
        with client(_BRIEF_SECONDS if cached else _PATIENT_SECONDS):
            return _online(repo_id, revision, subfolder)
    except Exception as error:  # The HTTP client's errors share no base with the library's own.
        outage = cause_of(error, revision)
        meant = f"cannot read {repo_id}/{subfolder} here or as a subfolder of " if subfolder else ""
        if not cached or isinstance(error, errors.RevisionNotFoundError):
            answered = isinstance(error, errors.HfHubHTTPError | errors.HFValidationError)
            uncached = "" if answered else "its files are not in the Hub cache, and "
            raise SourceError(f"{meant}{repo_id}: {uncached}{outage}") from error
        level = logging.INFO if isinstance(error, errors.OfflineModeIsEnabled) else logging.WARNING
        logger.log(level, "%s: %s; using commit %s from the Hub cache", repo_id, outage, cached.folder.name)

    absent = _absent(cached, subfolder)
    if needed := [name for name in absent if _decides_ids(name, cached, subfolder)]:
        raise SourceError(
            f"{repo_id}: the Hub cache lacks {', '.join(needed)}, which can change ids, and {outage}"
        )
    if absent:
        logger.warning("%s: going on without %s, which cannot change ids", repo_id, ", ".join(absent))
    return cached._replace(outage=outage)


def cached_files(repo_id: str) -> list[Path]:
    """The paths in all the model's snapshots."""
    return list(_storage(repo_id).glob("snapshots/*/**/*"))


def under(subfolder: str, paths: list[str]) -> list[str]:
    prefix = f"{subfolder}/" if subfolder else ""
    return [path.removeprefix(prefix) for path in paths if path.startswith(prefix)]


@contextmanager
def client(seconds: float) -> Iterator[None]:
    """Changes three habits of the Hub's library, whose settings are the whole process's, for a while.

    It would wait for ever on some calls, write its log lines by itself, and fetch through Xet, which
    needs a writable home folder and gains nothing on small files.
    """

    def limit(request: Any) -> None:
        given = request.extensions.get("timeout", {})
        request.extensions["timeout"] = {
            step: given.get(step) or seconds for step in ("connect", "read", "write")
        }

    log = logging.getLogger("huggingface_hub")
    with _client_lock, disable_progress_bars():
        hooks = get_session().event_hooks["request"]
        before = constants.HF_HUB_DISABLE_XET, log.handlers
        hooks.append(limit)
        constants.HF_HUB_DISABLE_XET = True
        log.handlers = [each for each in log.handlers if type(each) is not logging.StreamHandler]
        try:
            yield
        finally:
            hooks.remove(limit)
            constants.HF_HUB_DISABLE_XET, log.handlers = before


def _storage(repo_id: str) -> Path:
    return Path(constants.HF_HUB_CACHE, f"models--{repo_id.replace('/', '--')}").expanduser()


def _cached(repo_id: str, revision: str | None) -> Snapshot | None:
    commit = revision or constants.DEFAULT_REVISION
    with suppress(OSError, ValueError):
        if not _COMMIT.fullmatch(commit):
            commit = (_storage(repo_id) / "refs" / commit).read_text().strip()
        folder = _storage(repo_id) / "snapshots" / commit
        if _COMMIT.fullmatch(commit) and folder.is_dir():
            return Snapshot(folder, _cached_listing(repo_id, commit, None))
    return None


def _cached_listing(repo_id: str, commit: str, cache: Path | None) -> list[str] | None:
    try:
        return [file.path for file in get_cached_repo_tree(repo_id, revision=commit, cache_dir=cache)]
    except errors.CachedRepoTreeNotFoundError:
        return None


def _online(repo_id: str, revision: str | None, subfolder: str) -> Snapshot:
    # Asked first since it is tried only once. The commit keeps all files together even if the branch moves.
    about, cache = HfApi().model_info(repo_id, revision=revision), None
    commit = str(about.sha)
    try:
        folder = _fetch(repo_id, commit, subfolder, cache)
    except OSError as error:
        if error.errno not in _UNWRITABLE:
            raise
        folder = _fetch(repo_id, commit, subfolder, cache := scratch.folder())
    # The library moves a branch only when it is given the branch's name, and then before it has the files.
    with suppress(OSError, FileError):
        branch = folder.parents[1] / "refs" / (revision or constants.DEFAULT_REVISION)
        if revision != commit and not (branch.exists() and branch.read_text() == commit):
            branch.parent.mkdir(parents=True, exist_ok=True)
            outputs.write(branch, commit.encode())
    listed = [file.rfilename for file in about.siblings or []]
    return Snapshot(folder, _cached_listing(repo_id, commit, cache) or listed or None)


def _fetch(repo_id: str, commit: str, subfolder: str, cache: Path | None) -> Path:
    prefix = f"{subfolder}/" if subfolder else ""

    def fetch(*patterns: str) -> Path:
        return Path(
            snapshot_download(
                repo_id,
                revision=commit,
                cache_dir=cache,
                allow_patterns=[prefix + pattern for pattern in patterns],
                ignore_patterns=[prefix + pattern for pattern in _SUBFOLDERS],
            )
        )

    folder = fetch(file_names.PIPELINE, *file_names.CONFIGS, *file_names.MISTRAL)
    if (folder / subfolder / file_names.PIPELINE).exists():
        return folder
    # A model of GGUF files alone would leave nothing for a start with no network to find.
    folder.mkdir(parents=True, exist_ok=True)
    return fetch(*file_names.VOCABULARIES)


def _absent(snapshot: Snapshot, subfolder: str) -> list[str]:
    """The files that would be fetched, and that the snapshot lacks, as when an engine filled the cache."""
    names = under(subfolder, snapshot.paths or [])
    patterns = *file_names.read_from(names), *file_names.MISTRAL
    wanted = [name for name in names if file_names.matches(name, patterns)]
    return [name for name in wanted if not (snapshot.folder / subfolder / name).is_file()]


def _decides_ids(name: str, snapshot: Snapshot, subfolder: str) -> bool:
    names = under(subfolder, snapshot.paths or [])
    if name in (file_names.SPECIAL_TOKENS, file_names.ADDED_TOKENS):
        config = snapshot.folder / subfolder / file_names.TOKENIZER_CONFIG
        return not (config.is_file() and b'"added_tokens_decoder"' in config.read_bytes())
    if file_names.matches(name, [file_names.MISTRAL_CONFIG, *file_names.MISTRAL]):
        has_weights = any(file_names.matches(each, [file_names.MISTRAL_WEIGHTS]) for each in names)
        return has_weights or file_names.PIPELINE not in names
    if file_names.matches(name, file_names.CONFIGS):
        return name != file_names.GENERATION_CONFIG
    return file_names.is_customary(name)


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
            return f"the Hub answered with status {error.response.status_code}"
        case errors.OfflineModeIsEnabled():
            return "HF_HUB_OFFLINE forbids asking the Hub"
        case errors.LocalEntryNotFoundError() if error.__cause__:
            return cause_of(error.__cause__, revision)
        case OSError() if error.errno in (*_UNWRITABLE, errno.ENOSPC):
            return f"the Hub cache cannot be written ({error.strerror}); set HF_HOME to a writable folder"
    detail = " ".join(str(error).split()) or type(error).__name__
    return f"the Hub cannot be reached over the network ({detail})"
