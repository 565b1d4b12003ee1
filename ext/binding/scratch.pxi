# The memory of one call.

from libc.stdlib cimport calloc, free

from cache.words cimport free_cache
from core.buffers cimport release
from decode.steps cimport DecodeBuffers
from encode.batches cimport Batch, BatchBuffers, init_batch
from encode.pipeline cimport EncodeBuffers
from normalize.step cimport StepBuffers
from split.step cimport SplitBuffers

cimport cython


@cython.final
cdef class Scratch:
    """Everything that one call changes. A thread takes one from its engine and gives it back."""

    cdef EncodeBuffers encoding
    cdef DecodeBuffers decoding
    cdef StepBuffers* steps
    cdef size_t step_count
    cdef SplitBuffers* splits
    cdef size_t split_count
    cdef Batch* batch

    def __cinit__(self, size_t step_count=0, size_t split_count=0, bint cache=False):
        self.steps = <StepBuffers*>calloc(step_count + 1, sizeof(StepBuffers))
        self.splits = <SplitBuffers*>calloc(split_count + 1, sizeof(SplitBuffers))
        self.batch = <Batch*>calloc(1, sizeof(Batch))
        if self.steps == NULL or self.splits == NULL or self.batch == NULL:
            raise MemoryError
        self.step_count, self.split_count = step_count, split_count
        init_batch(self.batch, cache)

    def __dealloc__(self):
        if self.batch != NULL:
            self.release(0)
            free_cache(&self.batch.cache)
        free(self.steps)
        free(self.splits)
        free(self.batch)

    cdef void release(self, size_t above) noexcept:
        release(&self.encoding, sizeof(EncodeBuffers), above)
        release(&self.decoding, sizeof(DecodeBuffers), above)
        release(self.steps, self.step_count * sizeof(StepBuffers), above)
        release(self.splits, self.split_count * sizeof(SplitBuffers), above)
        release(&self.batch.buffers, sizeof(BatchBuffers), above)
