"""Checks and normalizes the URL that an operator gives as --engine-url."""

from urllib.parse import urlsplit

from tokmap.errors import InputError

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_EVERY_ADDRESS = ("", "0.0.0.0", "::")


def base_of(url: str) -> str:
    """Without the /v1 that OpenAI's clients want."""
    try:
        parts = urlsplit(url.strip())
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if "@" in url:
        raise InputError("--engine-url takes no user or password: give the engine's key with --engine-key")
    if not is_valid or parts.query or parts.fragment:
        raise InputError(f"--engine-url {url[:200]!r} is not a URL such as http://localhost:8000")
    return parts.geturl().rstrip("/").removesuffix("/v1")


def is_own(url: str, host: str, port: int) -> bool:
    """Whether a server that listens there is plainly the one at the URL. Other cases show once it runs."""
    parts = urlsplit(url)
    names = {host, "localhost"} if host in _LOOPBACK else {host}
    if host in _EVERY_ADDRESS:
        names = {*_LOOPBACK, *_EVERY_ADDRESS}
    return parts.hostname in names and (parts.port or (443 if parts.scheme == "https" else 80)) == port
