"""Each fuzzer tries a few fixed seeds or, given TOKMAP_FUZZ_SECONDS, new ones for that long.

A failure prints its seed. TOKMAP_FUZZ_SEED starts there again.
"""

import itertools
import os
import random
import time

import pytest


@pytest.fixture
def generators():
    def seeded(quick_count):
        seconds = float(os.environ.get("TOKMAP_FUZZ_SECONDS", "0"))
        first = int(os.environ.get("TOKMAP_FUZZ_SEED", random.getrandbits(40) if seconds else 10**6))
        deadline = time.monotonic() + seconds
        for seed in itertools.count(first):
            if seed >= first + quick_count and time.monotonic() > deadline:
                return
            print("seed", seed, flush=True)
            yield random.Random(seed)

    return seeded
