"""OpenAI's encodings and models by name: the rank file from tiktoken's cache, or else from its publisher."""

import contextlib
import hashlib
import os
import re
import tempfile
from pathlib import Path

from tokmap import outputs
from tokmap.errors import FileError, SourceError

PUBLISHER = "https://openaipublic.blob.core.windows.net/encodings"
SHA256 = {
    "r50k_base": "306cd27f03c1a714eca7108e03d66b7dc042abe8c258b44c199a7ed9838dd930",
    "p50k_base": "94b5ca7dff4d00767bc256fdd1b27e5b17361d7b8a5f968547f9f23eb70d2069",
    "cl100k_base": "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7",
    "o200k_base": "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d",
}
# These differ from another only in their special tokens.
VARIANTS = {"p50k_edit": "p50k_base", "o200k_harmony": "o200k_base"}
_FIRST_MODELS = "(ada|babbage|curie|davinci)"
# The first match counts. `gpt2` is a Hub id.
_MODELS = {
    "o200k_harmony": r"gpt-oss-.*",
    "o200k_base": r"(o1|o3|o4-mini|gpt-4o|gpt-4\.1)(-.*)?|(gpt-5|gpt-4\.5-|chatgpt-4o-|ft:gpt-4o).*",
    "cl100k_base": r"(gpt-4|gpt-3\.?5-turbo)(-.*)?|gpt-3\.5|(davinci|babbage)-002"
    r"|text-embedding-(ada-002|3-small|3-large)|ft:(gpt-4|gpt-3\.5-turbo|(davinci|babbage)-002).*",
    "p50k_edit": r"(text|code)-davinci-edit-001",
    "p50k_base": r"text-davinci-00[23]|code-(davinci|cushman)-00[12]|(davinci|cushman)-codex",
    "r50k_base": rf"gpt-2|{_FIRST_MODELS}|text-(similarity-)?{_FIRST_MODELS}-001"
    rf"|text-search-{_FIRST_MODELS}-doc-001|code-search-(ada|babbage)-code-001",
}
_MOST_BYTES, _TIMEOUT_SECONDS = 8 << 20, 30


def encoding_of(source: object) -> str | None:
    """A local path wins over a name, and a mistyped file name is no model."""
    if not isinstance(source, str) or "/" in source or re.search(r"\.[a-z]{3,}$", source):
        return None
    if os.path.lexists(source):
        return None
    return next((name for name, models in _MODELS.items() if re.fullmatch(f"{name}|{models}", source)), None)


def cached_path(encoding: str) -> Path | None:
    """Where tiktoken keeps the rank file. As there, an empty setting turns the cache off."""
    usual = Path(tempfile.gettempdir(), "data-gym-cache")
    folder = os.environ.get("TIKTOKEN_CACHE_DIR", os.environ.get("DATA_GYM_CACHE_DIR", usual))
    name = hashlib.sha1(_url(encoding).encode(), usedforsecurity=False).hexdigest()
    return Path(folder, name) if folder else None


def rank_file(encoding: str) -> bytes:
    name, url, kept = VARIANTS.get(encoding, encoding), _url(encoding), cached_path(encoding)
    with contextlib.suppress(OSError):
        if kept and _is_published(name, data := kept.read_bytes()):
            return data
    data = _download(url, f"put it at {kept}, or name the file itself" if kept else "name the file itself")
    if not _is_published(name, data):
        raise SourceError(f"{url} does not have the SHA-256 of {name}")
    with contextlib.suppress(OSError, FileError):
        if kept:
            kept.parent.mkdir(parents=True, exist_ok=True)
            outputs.write(kept, data)
    return data


def _url(encoding: str) -> str:
    return f"{PUBLISHER}/{VARIANTS.get(encoding, encoding)}.tiktoken"


def _is_published(name: str, data: bytes) -> bool:
    return hashlib.sha256(data).hexdigest() == SHA256[name]


def _download(url: str, advice: str) -> bytes:
    from http.client import HTTPException
    from urllib.request import urlopen

    try:
        with urlopen(url, timeout=_TIMEOUT_SECONDS) as reply:
            return bytes(reply.read(_MOST_BYTES))
    except (OSError, HTTPException) as error:
        raise SourceError(
            f"tiktoken's cache has no sound copy of {url}, and it cannot be fetched ({error}); {advice}"
        ) from error
