"""How `--max-memory` is shared out."""

from typing import NamedTuple

from tokmap.server.config.settings import MIB, Settings

_FRONT_BYTES = 48 * MIB
# What a forked process writes of the pages that it inherits, and the modules that it imports later.
_PROCESS_BYTES = 6 * MIB


class Shares(NamedTuple):
    # For each process, over all models.
    word_cache: int
    # For one small job, in a worker or a deputy.
    small_job: int
    # For all large jobs together. One that needs more borrows the room that the queue is not using.
    large_jobs: int
    # A longer reply is passed on as it is made.
    held_reply: int
    # What the shares add up to: more than `--max-memory` only where that is too little for the workers.
    total: int


def share_out(settings: Settings) -> Shares:
    memory = settings.max_memory
    # The workers, as many deputies, and the spare worker.
    forked = 2 * settings.workers + 1
    word_cache = _within(memory // 8 // (forked + 1), 2 * MIB, 8 * MIB)
    small_job = _within(memory // 12 // forked, 4 * MIB, 32 * MIB)
    fixed = _FRONT_BYTES + word_cache + forked * (_PROCESS_BYTES + word_cache + small_job)
    fixed += (settings.passage_cache_bytes or 0) + settings.max_queue_bytes
    large_jobs = max(memory - fixed, memory // 8)
    held_reply = _within(settings.max_queue_bytes // 8, 4 * MIB, 16 * MIB)
    return Shares(word_cache, small_job, large_jobs, held_reply, fixed + large_jobs)


def _within(size: int, least: int, most: int) -> int:
    return max(least, min(size, most))
