"""A snapshot is one version of the models and the settings.

A reload makes a new one, and a request sees exactly one.
"""

import gc
import hashlib
import logging
import mmap

from tokmap import _kernels
from tokmap.server import allocator
from tokmap.server.config.settings import Settings
from tokmap.server.config.shares import share_out
from tokmap.server.models.catalog import Catalog

log = logging.getLogger("tokmap")

_LEAST_PASSAGE_BYTES = 64 << 10


class Snapshot:
    def __init__(self, settings: Settings, models: Catalog, number: int = 0) -> None:
        self.settings = settings
        self.models = models
        self.number = number
        self.shares = share_out(settings)
        # Each key's place among all, from 1, which is what the log calls it.
        self.keys = {digest_key(key.encode()): place for place, key in enumerate(settings.api_key, 1)}


def digest_key(key: bytes) -> bytes:
    """Keys are compared by digest, so the time that a comparison takes says nothing of them."""
    return hashlib.blake2s(key, digest_size=16).digest()


def first_snapshot(settings: Settings) -> Snapshot:
    """Also sets up the caches, which every later process inherits."""
    snapshot = Snapshot(settings, Catalog(settings))
    if snapshot.shares.total > settings.max_memory:
        log.warning(
            "With %d worker(s) and these limits the server may need %d MiB, more than --max-memory",
            settings.workers,
            snapshot.shares.total >> 20,
        )
    if settings.passage_cache_bytes:
        _kernels.share_passages(mmap.mmap(-1, max(settings.passage_cache_bytes, _LEAST_PASSAGE_BYTES)))
    _kernels.size_word_cache(snapshot.shares.word_cache)
    for model in snapshot.models:
        model.prepare()
    if any(model.load_path == "fallback" for model in snapshot.models):
        # Compiling leaves tens of megabytes behind.
        gc.collect()
        allocator.release_free()
    return snapshot
