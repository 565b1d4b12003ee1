"""Running a batch on several threads. The kernels release the GIL."""

import bisect
import itertools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from tokmap.errors import InputError
from tokmap.runtime.arguments import in_row

_Result = TypeVar("_Result")

# Below this much text for each, starting threads and passing the GIL cost more than they save.
_CHARS_PER_THREAD = 1 << 17
_CHARS_PER_ITEM = 512
# Each thread has a cache of its own to fill.
_DEFAULT_THREADS = 8
# A group's ids stay in the CPU's cache, and no thread is left with much to do alone.
_CHARS_PER_GROUP = 1 << 16


def allowed_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_in_groups(
    work: Callable[[slice], list[_Result]], sizes: list[int], threads: int | None, name: str = "texts"
) -> list[_Result]:
    """The results of `work` for neighbouring items, in order. A thread that is free takes the next group.

    An InputError says which row of the argument `name` is at fault, so check the batch's options beforehand.
    """
    total = sum(sizes)
    if threads is None:
        threads = min(allowed_cpus(), _DEFAULT_THREADS) if total >= _CHARS_PER_ITEM * len(sizes) else 1
    elif type(threads) is not int or threads < 1:
        raise InputError("threads must be a positive integer", "threads")
    if total <= _CHARS_PER_GROUP:
        return _naming_row(work, slice(0, len(sizes)), name)
    groups = _groups(sizes)
    count = min(threads, len(groups), total // _CHARS_PER_THREAD)
    results: list[list[_Result]] = [[]] * len(groups)
    failures: dict[int, BaseException] = {}
    waiting = enumerate(groups)

    def take_groups() -> None:
        for index, group in waiting:
            try:
                results[index] = _naming_row(work, group, name)
            except BaseException as failure:
                failures[index] = failure
            if failures:
                return

    with ThreadPoolExecutor(max(count - 1, 1)) as pool:
        for _ in range(count - 1):
            pool.submit(take_groups)
        take_groups()
    if failures:
        raise failures[min(failures)]
    return [*itertools.chain.from_iterable(results)]


def _naming_row(work: Callable[[slice], list[_Result]], group: slice, name: str) -> list[_Result]:
    try:
        return work(group)
    except InputError:
        for row in range(group.start, group.stop):
            try:
                work(slice(row, row + 1))
            except InputError as error:
                raise in_row(error, "pairs" if error.param == "pair" else name, row) from None
        raise


def _groups(sizes: list[int]) -> list[slice]:
    ends = [*itertools.accumulate(sizes)]
    groups, start = [], 0
    while start < len(ends):
        stop = bisect.bisect_left(ends, ends[start] - sizes[start] + _CHARS_PER_GROUP, start) + 1
        groups.append(slice(start, stop))
        start = stop
    return groups
