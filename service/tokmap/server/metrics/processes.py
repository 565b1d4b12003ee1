"""prometheus-client's usual figures of a process, summed over all the server's processes."""

import contextlib
import os
import resource
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

_TICKS = os.sysconf("SC_CLK_TCK")


class Usage(NamedTuple):
    cpu_seconds: float = 0
    virtual_memory_bytes: int = 0
    # The proportional set size, so that a page that several processes share counts once.
    resident_memory_bytes: int = 0
    open_fds: int = 0


def usage(pids: Iterable[int]) -> Usage:
    """All zeros without /proc."""
    each = [Usage()]
    for pid in pids:
        # A process may end meanwhile.
        with contextlib.suppress(OSError, IndexError):
            stat = _stat(pid)
            rollup = Path(f"/proc/{pid}/smaps_rollup").read_bytes()
            resident = int(rollup.partition(b"Pss:")[2].split()[0]) * 1024
            descriptors = len(os.listdir(f"/proc/{pid}/fd"))  # noqa: PTH208
            # Its own time, and that of its children that have ended.
            each.append(Usage(sum(map(int, stat[11:15])) / _TICKS, int(stat[20]), resident, descriptors))
    return Usage(*map(sum, zip(*each, strict=True)))


def age() -> float:
    try:
        return time.clock_gettime(time.CLOCK_BOOTTIME) - int(_stat(os.getpid())[19]) / _TICKS
    except (OSError, AttributeError):
        # Without /proc: start-up is nearly all computation.
        return time.process_time()


def most_descriptors() -> int:
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def _stat(pid: int) -> list[bytes]:
    return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
