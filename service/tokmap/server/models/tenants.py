"""Keeps the counters of the cache of words from telling one tenant what another has sent.

A tenant is an API key with a `cache_salt`. All tenants share that cache, so an exact count of misses would
show whether a guessed word is in it. A process that has served several reports blurred counts, in blocks.
"""

from random import SystemRandom

# The noise is far more than one guess can add, and a few thousandths of a block.
_BLOCK_WORDS, _NOISE_WORDS = 1 << 20, 4096
# Two are enough to know.
_seen: set[bytes] = set()


def note(tenant: bytes) -> None:
    if len(_seen) < 2:
        _seen.add(tenant)


def disclosed(hits: int, misses: int) -> tuple[int, int] | None:
    """The counts that may be reported, or None until there are more."""
    if len(_seen) < 2:
        return hits, misses
    if (words := hits + misses) < _BLOCK_WORDS:
        return None
    blurred = min(max(misses + round(SystemRandom().gauss(0, _NOISE_WORDS)), 0), words)
    return words - blurred, blurred
