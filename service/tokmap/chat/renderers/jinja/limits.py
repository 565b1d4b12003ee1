"""How much a chat template may make. A template is a program, and often a stranger's."""

import contextlib
import os
import resource
import sys
from collections.abc import Iterator

# The longest published templates are a tenth of this.
MAX_TEMPLATE_CHARACTERS = 256 * 1024
# About sixteen million tokens.
MAX_PROMPT_CHARACTERS = 64 * 1024 * 1024


def memory_for(request_bytes: int) -> int:
    """Enough for several copies of the request at four bytes a character, and for compiling a template."""
    return 128 * 1024 * 1024 + 32 * request_bytes


def _mapped_pages() -> int:
    descriptor = os.open("/proc/self/statm", os.O_RDONLY)
    try:
        return int(os.read(descriptor, 256).split()[0])
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def memory_cap(extra_bytes: int | None) -> Iterator[None]:
    """Makes allocation raise MemoryError once the process has grown by `extra_bytes`.

    Jinja has too many ways to build a large value to guard each, so the kernel keeps the count.
    The cap holds for every thread: it is for a process that does nothing else meanwhile.
    """
    if extra_bytes is None or sys.platform != "linux":
        yield
        return
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    cap = _mapped_pages() * resource.getpagesize() + extra_bytes
    resource.setrlimit(resource.RLIMIT_AS, (cap if soft == resource.RLIM_INFINITY else min(cap, soft), hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, (soft, hard))
