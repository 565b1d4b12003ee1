"""Arrays that a caller keeps are cut from slabs, which must stay right and give their memory back."""

import gc
import mmap
from pathlib import Path

import numpy as np
import pytest

from tokmap import _kernels

pytestmark = pytest.mark.skipif(mmap.PAGESIZE != 4096, reason="slabs need pages of 4 KiB")


def resident():
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def filled(number):
    return _kernels.join_arrays([(number, 200 + number % 2000)])


def test_a_few_survivors_keep_their_values_and_little_memory():
    gc.collect()
    before = resident()
    arrays = [filled(number) for number in range(20_000)]
    assert sum(array.base is not None for array in arrays) > 19_000
    survivors = dict(list(enumerate(arrays))[::97])
    del arrays
    assert resident() - before < 20 << 20
    for number, array in survivors.items():
        assert array.flags.writeable
        assert np.array_equal(array, np.full(200 + number % 2000, number))


def test_results_that_are_dropped_at_once_come_from_the_heap():
    assert not any([filled(number).base is not None for number in range(5000)][2000:])
