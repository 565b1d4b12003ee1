# A plan is a small JSON document whose tables are named sections of the mapped file.

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.string cimport memcpy

from core.scan cimport Filter
from core.tables cimport CHAR_BLOCKS, CharTable, Node, Strings, Trie, WordTable
from core.text cimport Text
from core.types cimport u8, u16, u32

cimport cython
cimport core.codes as codes

cdef dict CODES = {}


cdef int code_of(str enum, str name) except -1:
    """The member of an enum of core/codes.pxd or split/codes.pxd that a plan names."""
    if enum not in CODES:
        CODES[enum] = {key.replace("_", ""): int(code) for key, code in globals()[enum].__members__.items()}
    return CODES[enum][name.replace("_", "").upper()]


# The collector would clear the memoryview of the file while `file` still points into it.
@cython.no_gc
@cython.final
@cython.boundscheck(True)
cdef class Loader:
    """Finds a plan's tables, and keeps alive whatever the structs point to."""

    cdef Py_buffer file
    cdef LeasedFile leased
    cdef dict sections
    cdef list kept
    cdef bint uses_regex

    def __cinit__(self, file, dict sections):
        PyObject_GetBuffer(file, &self.file, PyBUF_SIMPLE)
        owner = file.obj if type(file) is memoryview else None
        self.leased = owner if type(owner) is LeasedFile else None
        self.sections = sections
        self.kept = []

    def __dealloc__(self):
        PyBuffer_Release(&self.file)

    cdef inline int check(self) except -1:
        """Raises FileError if the tables were lost to an overwrite of their file."""
        return self.leased is not None and self.leased.lease.standing != BYTES_SOUND and self.leased.check()

    cdef const void* array(self, name, size_t item_size, size_t least, size_t* count=NULL) except NULL:
        cdef size_t start, size, limit = self.file.len
        start, size = self.sections[name]
        if start % 8 or start > limit or size > limit or start + size + 64 > limit or size // item_size < least:
            raise ValueError(f"section {name} has a wrong size or place")
        if count != NULL:
            count[0] = size // item_size
        return <const u8*>self.file.buf + start

    cdef void* zeroed(self, size_t size) except NULL:
        memory = bytearray(size + codes.SLACK)
        self.kept.append(memory)
        return <char*>memory

    cdef Text text(self, str value) except *:
        cdef bytes encoded = (value or "").encode()
        return Text(<u8*>memcpy(self.zeroed(len(encoded)), <char*>encoded, len(encoded)), len(encoded), NULL)

    cdef int chars(self, names, size_t value_size, CharTable* table) except -1:
        table.blocks = <const u16*>self.array(names[0], sizeof(u16), CHAR_BLOCKS)
        table.values = self.array(names[1], 64 * value_size, 4, &table.last_block)
        table.last_block -= 1
        return 0

    cdef int strings(self, names, Strings* strings) except -1:
        if names is not None:
            strings.offsets = <const u32*>self.array(names[0], sizeof(u32), 1, &strings.count)
            strings.data = <const u8*>self.array(names[1], 1, 0, &strings.size)
            strings.count -= 1
        else:
            strings.data = <u8*>self.zeroed(0)
        return 0

    cdef int trie(self, name, Trie* trie) except -1:
        trie.nodes = <const Node*>self.array(name, sizeof(Node), 1, &trie.count)
        return 0

    cdef int words(self, dict plan, WordTable* table) except -1:
        table.slots = <const u32*>self.array(plan["slots"], sizeof(u32), 1, &table.count)
        return self.strings(plan["words"], &table.words)

    cdef int filter(self, dict plan, Filter* filter) except -1:
        filter.ascii = <const u8*>self.array(plan["ascii"], 1, 128)
        filter.leads = <const u8*>self.array(plan["leads"], 1, 32)
        return self.chars(plan["classes"], 1, &filter.classes)
