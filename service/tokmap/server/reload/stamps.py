"""What `--watch` looks at to see that a file or a source has changed."""

import contextlib
import os
from pathlib import Path

# For each file that a path leads to. Links are followed, so a ConfigMap's swap shows as another inode.
Stamp = frozenset[tuple[str, int, int, int]]

_SIBLINGS = ("config.json", "tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja")


def of_file(*paths: Path) -> Stamp:
    found = set()
    for path in paths:
        with contextlib.suppress(OSError):
            status = path.stat()
            found.add((os.fspath(path), status.st_ino, status.st_size, status.st_mtime_ns))
    return frozenset(found)


def of_source(source: str) -> Stamp:
    """Empty for a Hub id."""
    path = Path(source)
    if path.suffix == ".tok":
        return of_file(path)
    with contextlib.suppress(OSError):
        if path.is_dir():
            return of_file(*_files(path), *(file for folder in _listed(path) for file in _files(folder)))
        if path.exists():
            return of_file(path, *(path.with_name(name) for name in _SIBLINGS))
    return frozenset()


def _listed(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if not path.name.startswith(".")] if folder.is_dir() else []


def _files(folder: Path) -> list[Path]:
    return [path for path in _listed(folder) if not path.is_dir()]
