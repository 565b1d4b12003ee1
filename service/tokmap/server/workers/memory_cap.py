"""Holds a forked process to its share of the memory: past it, allocating raises MemoryError."""

import resource
import sys
from pathlib import Path

# For the modules that a first chat or picture imports.
_IMPORTS_BYTES = 16 << 20


class MemoryCap:
    """Counts private writable mappings, so not the models or the shared cache. Only Linux enforces it."""

    def __init__(self, caches: int) -> None:
        self._grant = self._baseline = 0
        if sys.platform == "linux":
            kilobytes = Path("/proc/self/status").read_bytes().partition(b"VmData:")[2].split()[0]
            self._baseline = int(kilobytes) * 1024 + caches + _IMPORTS_BYTES

    def grant(self, size: int) -> None:
        if size != self._grant and self._baseline:
            self._grant = size
            hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
            soft = self._baseline + size
            resource.setrlimit(resource.RLIMIT_DATA, (soft if hard < 0 else min(soft, hard), hard))
