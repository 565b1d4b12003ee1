"""Fetches a GGUF header from the Hub by range requests, and keeps it for a start with no network."""

from contextlib import suppress
from pathlib import Path

from huggingface_hub import errors, hf_hub_url
from huggingface_hub.utils import (  # type: ignore[attr-defined]
    build_hf_headers,
    hf_raise_for_status,
    http_stream_backoff,
)

from tokmap import outputs
from tokmap.errors import FileError, SourceError, TokmapError
from tokmap.sources.locate import hub
from tokmap.sources.locate.gguf_header import Header

_TIMEOUT = 30


def header_file(repo_id: str, snapshot: hub.Snapshot, name: str) -> Path | bytes:
    """A local file that starts with the header, or else the header."""
    commit = snapshot.folder.name
    # Not in the snapshot, where an engine would take it for the whole file.
    kept = snapshot.folder.parents[1] / "tokmap-headers" / commit / name
    for path in snapshot.folder / name, kept:
        if path.is_file():
            return path
    if snapshot.outage:
        raise SourceError(f"the Hub cache lacks {name}, and {snapshot.outage}")
    try:
        with hub.client(_TIMEOUT):
            header = bytes(Header(_Ranges(hf_hub_url(repo_id, name, revision=commit)).read).data)
    except TokmapError:
        raise
    except errors.EntryNotFoundError as error:
        raise SourceError("the Hub model has no such file") from error
    except Exception as error:  # As in `hub.download`.
        raise SourceError(hub.cause_of(error, None)) from error
    with suppress(OSError, FileError):
        kept.parent.mkdir(parents=True, exist_ok=True)
        outputs.write(kept, header)
    return header


class _Ranges:
    def __init__(self, url: str) -> None:
        self._url, self._at = url, 0

    def read(self, size: int) -> bytes:
        headers = build_hf_headers() | {
            "Range": f"bytes={self._at}-{self._at + size - 1}",
            "Accept-Encoding": "identity",
        }
        data = bytearray()
        with http_stream_backoff("GET", self._url, headers=headers, follow_redirects=True) as reply:
            if reply.status_code == 416:
                return b""
            hf_raise_for_status(reply)
            # A mirror may ignore the range and start to send the whole file.
            skipped = 0 if reply.status_code == 206 else self._at
            for chunk in reply.iter_bytes():
                data += chunk
                if len(data) >= skipped + size:
                    break
        self._at += len(fresh := bytes(data[skipped : skipped + size]))
        return fresh
