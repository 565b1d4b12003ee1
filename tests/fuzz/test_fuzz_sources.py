"""A short, seeded run of the readers' fuzzer, or with TOKMAP_FUZZ_SECONDS a long one."""

import os
import time

from fuzz import fuzz_sources


def test_damaged_sources_are_read_or_refused():
    samples = fuzz_sources.seeds()
    deadline = time.monotonic() + float(os.environ.get("TOKMAP_FUZZ_SECONDS", 0))
    accepted = []
    while len(accepted) < 400 or time.monotonic() < deadline:
        accepted.append(fuzz_sources.attempt(len(accepted), samples, compile_share=0.1))
    # Both outcomes must be common, or the damage is too heavy or too light to find anything.
    assert 0.1 < sum(accepted) / len(accepted) < 0.9
