"""How many CPUs and how much memory this process may use, which in a container is less than the host has."""

import math
from collections.abc import Iterator
from pathlib import Path

from tokmap.runtime.threads import allowed_cpus

# Version 1 spells "no limit" as a number above this.
_NO_LIMIT = 1 << 60


def available_cpus(root: Path = Path("/")) -> int:
    cpus = allowed_cpus()
    limits = _limits(root, "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"], ["cpu.max"])
    return min([cpus, *(math.ceil(quota / period) for quota, period in limits)])


def memory_limit(root: Path = Path("/")) -> int | None:
    limits = _limits(root, "memory", ["memory.limit_in_bytes"], ["memory.max"])
    return min((limit for (limit,) in limits if limit < _NO_LIMIT), default=None)


def _limits(root: Path, controller: str, version_1: list[str], version_2: list[str]) -> Iterator[list[int]]:
    """The numbers in these files, wherever this process's control groups or their ancestors set them."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        for ancestor in Path(group), *Path(group).parents:
            folder = root / "sys/fs/cgroup" / (controller if controllers else "") / ancestor.relative_to("/")
            words = " ".join(
                _read(folder / name) for name in (version_1 if controllers else version_2)
            ).split()
            if words and all(map(str.isdigit, words)):
                yield [*map(int, words)]


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
