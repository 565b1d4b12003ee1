# Tokens' names as Python strings. Uses binding/kernels.pxi.

from cpython.list cimport PyList_New, PyList_SET_ITEM
from cpython.ref cimport Py_INCREF

from binding.strings cimport decode_utf8
from core.tables cimport Trie
from core.types cimport u32

cimport core.codes as codes
cimport cython

cdef enum:
    # The strings that are kept take about a megabyte at most.
    KEPT_NAMES = 1 << 14
    LONGEST_KEPT_NAME = 64


@cython.final
cdef class TokenNames:
    """Keeps the strings of recent tokens, since making one takes ten times as long as listing it again."""

    cdef list strings
    cdef u32 ids[KEPT_NAMES]
    # The tokens that may stand for other text than their names: the added ones, and Unigram's unknown.
    cdef set respelled

    def __cinit__(self, Kernels kernels not None):
        self.strings, self.respelled = [None] * KEPT_NAMES, set()
        self.add_respelled(kernels.pipeline.raw_tokens.trie)
        self.add_respelled(kernels.pipeline.normalized_tokens.trie)
        if kernels.pipeline.model.kind == codes.UNIGRAM:
            self.respelled.add(kernels.pipeline.model.unknown)

    cdef int add_respelled(self, Trie added) except -1:
        cdef size_t index
        for index in range(added.count):
            self.respelled.add(added.nodes[index].value & codes.NO_ID)
        return 0

    cdef tuple look_up(self, Kernels kernels, const u32[::1] ids):
        cdef list tokens = PyList_New(ids.shape[0])
        cdef bint has_respelled = False
        cdef Py_ssize_t index, place
        for index in range(ids.shape[0]):
            place = ids[index] % KEPT_NAMES
            name = self.strings[place]
            if self.ids[place] != ids[index] or name is None:
                name = decode_utf8(kernels.name_of(ids[index]), "replace")
                if ids[index] in self.respelled:
                    has_respelled = True
                elif len(<str>name) <= LONGEST_KEPT_NAME and (
                    self.strings[place] is None or ids[index] < self.ids[place]
                ):
                    # Lower ids are as a rule the more common.
                    self.ids[place], self.strings[place] = ids[index], name
            Py_INCREF(name)
            PyList_SET_ITEM(tokens, index, name)
        return tokens, has_respelled
