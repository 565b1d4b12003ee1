# Choosing the SIMD tier. Uses memory.pxi.

from simd.simd cimport simd, simd_tier

from os import environ

from tokmap.errors import UnsupportedError


def simd_tiers():
    """The tiers that this CPU runs, best first."""
    names = []
    while simd_tier(len(names)) != NULL:
        names.append(simd_tier(len(names)).name.decode())
    return names


def use_simd_tier(name):
    global simd
    if name not in simd_tiers():
        raise UnsupportedError(f"TOKMAP_SIMD is {name!r}, but this CPU runs only {' and '.join(simd_tiers())}")
    simd = simd_tier(simd_tiers().index(name))
    # Each tier has its own hash.
    forget_words()


def simd_in_use():
    return simd.name.decode()


use_simd_tier(environ.get("TOKMAP_SIMD") or simd_tiers()[0])
