"""Running a batch on several threads. The kernels release the GIL."""

import itertools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from tokmap.errors import InputError

_Result = TypeVar("_Result")

# Below this much text for each, starting threads and passing the GIL cost more than they save.
_CHARS_PER_THREAD = 1 << 17
_CHARS_PER_ITEM = 512
# Each thread has a cache of its own to fill.
_DEFAULT_THREADS = 8


def run_in_threads(work: Callable[[int], _Result], sizes: list[int], threads: int | None) -> list[_Result]:
    """`work` for each index, in order; every thread takes one run of about the same total size."""
    total = sum(sizes)
    if threads is None:
        cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        threads = min(cpus, _DEFAULT_THREADS) if total >= _CHARS_PER_ITEM * len(sizes) else 1
    elif type(threads) is not int or threads < 1:
        raise InputError("threads must be a positive integer", "threads")
    count = min(threads, len(sizes), total // _CHARS_PER_THREAD)
    if count <= 1:
        return [work(index) for index in range(len(sizes))]

    runs: list[list[int]] = [[] for _ in range(count)]
    for index, before in enumerate(itertools.accumulate(sizes[:-1], initial=0)):
        runs[before * count // (total + 1)].append(index)
    with ThreadPoolExecutor(count - 1) as pool:
        others = pool.map(lambda run: [work(index) for index in run], runs[1:])
        return [*map(work, runs[0]), *itertools.chain.from_iterable(others)]
