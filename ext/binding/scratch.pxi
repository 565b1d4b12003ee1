# The memory of one call. Uses memory.pxi.

from libc.stdlib cimport calloc, free

from cache.words cimport free_cache
from core.atomics cimport load_shared
from core.buffers cimport buffer_bytes, release
from decode.steps cimport DecodeBuffers
from encode.batches cimport Batch, replace_cache
from encode.misses cimport MissBuffers
from encode.pipeline cimport EncodeBuffers
from normalize.step cimport StepBuffers
from split.step cimport SplitBuffers

cimport cython

cdef enum:
    # Once all buffers together are past the first size, a call gives back those of its own that are past the second.
    IDLE_BYTES = 6 << 20
    IDLE_BUFFER_BYTES = 1 << 18


@cython.final
cdef class Scratch:
    """Everything that one call changes. A thread takes one, for any pipeline, and gives it back."""

    cdef EncodeBuffers encoding
    cdef DecodeBuffers decoding
    cdef StepBuffers* steps
    cdef size_t step_count
    cdef SplitBuffers* splits
    cdef size_t split_count
    cdef Batch* batch
    cdef size_t era

    def __cinit__(self, size_t step_count=0, size_t split_count=0):
        self.batch = <Batch*>calloc(1, sizeof(Batch))
        if self.batch == NULL:
            raise MemoryError
        replace_cache(self.batch, 0)
        self.make_room(step_count, split_count)

    def __dealloc__(self):
        if self.batch != NULL:
            self.release(0)
            free_cache(&self.batch.cache)
        free(self.steps)
        free(self.splits)
        free(self.batch)

    cdef int make_room(self, size_t step_count, size_t split_count) except -1:
        self.release(0)
        free(self.steps)
        free(self.splits)
        self.step_count = self.split_count = 0
        self.steps = <StepBuffers*>calloc(step_count + 1, sizeof(StepBuffers))
        self.splits = <SplitBuffers*>calloc(split_count + 1, sizeof(SplitBuffers))
        if self.steps == NULL or self.splits == NULL:
            raise MemoryError
        self.step_count, self.split_count = step_count, split_count
        return 0

    cdef void release(self, size_t above) noexcept:
        release(&self.encoding, sizeof(EncodeBuffers), above)
        release(&self.decoding, sizeof(DecodeBuffers), above)
        release(self.steps, self.step_count * sizeof(StepBuffers), above)
        release(self.splits, self.split_count * sizeof(SplitBuffers), above)
        release(&self.batch.buffers, sizeof(MissBuffers), above)


cdef list idle_scratches = []


cdef Scratch take_scratch(size_t step_count=0, size_t split_count=0):
    cdef Scratch scratch = idle_scratches.pop() if idle_scratches else Scratch(step_count, split_count)
    if step_count > scratch.step_count or split_count > scratch.split_count:
        scratch.make_room(max(step_count, scratch.step_count), max(split_count, scratch.split_count))
    if scratch.era != word_cache_era:
        scratch.era = word_cache_era
        replace_cache(scratch.batch, word_cache_size)
    return scratch


cdef int give_back(Scratch scratch) except -1:
    if load_shared(&buffer_bytes) > IDLE_BYTES:
        scratch.release(IDLE_BUFFER_BYTES)
    idle_scratches.append(scratch)
    return 0
