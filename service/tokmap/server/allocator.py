"""Controls when glibc's allocator gives memory back to the system. With another C library it does nothing."""

import ctypes

_LIBC = ctypes.CDLL(None)
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_MAP_FROM_BYTES = 4 << 20


def keep_free(size: int) -> None:
    """Keeps this much freed memory for the next request, which would otherwise fault in every page anew."""
    if hasattr(_LIBC, "malloc_trim"):
        _LIBC.mallopt(_M_MMAP_THRESHOLD, _MAP_FROM_BYTES)
        _LIBC.mallopt(_M_TRIM_THRESHOLD, size)


def release_free() -> None:
    if hasattr(_LIBC, "malloc_trim"):
        _LIBC.malloc_trim(0)
