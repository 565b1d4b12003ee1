# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
# cython: auto_pickle=False
"""tokmap's kernels: one file per stage, built as one module so that the C compiler can inline across them.

Each file uses only those above it.
"""

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.list cimport PyList_GET_ITEM
from cpython.long cimport PyLong_CheckExact
from cpython.ref cimport PyObject
from cpython.unicode cimport PyUnicode_DecodeUTF8

from operator import index as as_index
from os import environ

from numpy import dtype, empty, full, ndarray

from tokmap.errors import InputError, UnsupportedError

cdef object ID_TYPE = dtype("uint32")

include "base.pxi"
include "text.pxi"
include "tables.pxi"
include "strings.pxi"

include "grammars.pxi"
include "matches.pxi"
include "steps.pxi"
include "normal_forms.pxi"
include "clusters.pxi"
include "rewrite.pxi"
include "added.pxi"

include "model.pxi"
include "unigram.pxi"
include "bpe_symbols.pxi"
include "bpe.pxi"
include "bpe_rows.pxi"
include "cache.pxi"
include "passages.pxi"
include "words.pxi"

include "pipeline.pxi"
include "decode.pxi"
include "plan.pxi"
include "engine.pxi"
include "build.pxi"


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


def simd_in_use():
    return simd.name.decode()


use_simd_tier(environ.get("TOKMAP_SIMD") or simd_tiers()[0])
