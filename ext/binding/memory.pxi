# The memory that all of a process's pipelines share: the passage cache, and limits for the rest.

from cpython.buffer cimport PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer

from cache.passages cimport LEAST_PASSAGE_MEMORY, Passages, passages_in
from cache.words cimport FIRST_SALT, LARGEST_CACHE, SALTS, SMALLEST_CACHE, USUAL_CACHE
from core.atomics cimport load_shared
from core.buffers cimport buffer_bytes, buffer_limit

cimport cython

from contextvars import ContextVar
from mmap import MAP_PRIVATE, mmap as map_memory

cdef enum:
    PRIVATE_PASSAGE_MEMORY = 4 << 20


@cython.final
cdef class PassageMemory:
    """Each call holds on to the one that it began with."""

    cdef Py_buffer view
    cdef Passages passages
    cdef bint is_shared

    def __cinit__(self, shared):
        self.is_shared = shared is not None
        memory = shared if self.is_shared else map_memory(-1, PRIVATE_PASSAGE_MEMORY, MAP_PRIVATE)
        PyObject_GetBuffer(memory, &self.view, PyBUF_WRITABLE)
        if self.view.len < LEAST_PASSAGE_MEMORY or <size_t>self.view.buf % 8:
            raise ValueError(f"the passage cache needs at least {LEAST_PASSAGE_MEMORY} aligned bytes")
        self.passages = passages_in(self.view.buf, self.view.len)

    def __dealloc__(self):
        PyBuffer_Release(&self.view)


cdef PassageMemory passage_memory = PassageMemory(None)
# Up to 16 bytes that say whose passages these are, or None to keep and recall none.
passage_tenant = ContextVar("passage_tenant", default=b"")


def share_passages(memory):
    """Keeps passages in a mapping that starts as zeros, which other processes may use too; None for a private one."""
    global passage_memory
    passage_memory = PassageMemory(memory)


def passage_stats():
    """Hits and misses, in all the processes that share the cache."""
    return load_shared(&passage_memory.passages.header.hits), load_shared(&passage_memory.passages.header.misses)


def limit_scratch(size):
    """From now on a call raises MemoryError before all threads' buffers together pass this; None for no limit."""
    global buffer_limit
    buffer_limit = ~0ULL if size is None else size


def scratch_in_use():
    return load_shared(&buffer_bytes)


cdef size_t word_cache_size = USUAL_CACHE
# A scratch empties its word cache when this has changed.
cdef size_t word_cache_era = 1
cdef list unused_salts = list(range(FIRST_SALT, SALTS))
# Those of closed engines, whose words may still be in a cache.
cdef list spent_salts = []


cdef void forget_words() noexcept:
    global word_cache_era
    word_cache_era += 1


def size_word_cache(size_t size=USUAL_CACHE):
    """Empties the word caches, one to each thread that encodes, and gives each at most this size."""
    global word_cache_size
    word_cache_size = 1 << max(min(size, <size_t>LARGEST_CACHE), <size_t>SMALLEST_CACHE).bit_length() - 1
    forget_words()


cdef size_t take_salt() except? 0:
    """What tells a new pipeline's words from the others'; 0, for no cache, if too many are open."""
    if spent_salts and not unused_salts:
        unused_salts.extend(spent_salts)
        spent_salts.clear()
        forget_words()
    return unused_salts.pop() if unused_salts else 0
