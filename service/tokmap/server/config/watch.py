"""The files that the settings and the models were read from, and whether any has changed since."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path

# Of each file that exists. Links are followed, so a ConfigMap's swap shows as another inode, and the time of
# the last change of status shows a `chmod` as well as a write.
Stamp = frozenset[tuple[Path, int, int, int]]


class Watch:
    """Note a path before reading it, whether it exists or not: then no later change can be missed."""

    def __init__(self) -> None:
        self.stamps: dict[tuple[Callable[[str], Stamp], str], Stamp] = {}
        self._once_there: set[str] = set()

    def note_file(self, path: str) -> None:
        self.stamps.setdefault((_of_file, path), _of_file(path))

    def note_source(self, path: str) -> Stamp:
        return self.stamps.setdefault((_of_source, path), _of_source(path))

    def is_path(self, name: str) -> bool:
        """Whether `name` exists, or ever did: a folder that is briefly missing does not become a Hub id."""
        if os.path.lexists(name):
            self._once_there.add(name)
        return name in self._once_there

    def look(self) -> dict[tuple[Callable[[str], Stamp], str], Stamp]:
        """What `stamps` would be if everything were noted now."""
        return {(stamp, path): stamp(path) for stamp, path in self.stamps}


def _of_file(*paths: str | Path) -> Stamp:
    found = set()
    for path in map(Path, paths):
        with contextlib.suppress(OSError, ValueError):
            status = path.stat()
            found.add((path, status.st_ino, status.st_size, status.st_ctime_ns))
    return frozenset(found)


def _of_source(source: str) -> Stamp:
    if source.endswith(".tok"):
        return _of_file(source)
    from tokmap.sources.locate import paths

    return _of_file(source, *paths.watched(source))
