# merges.pxd as Python sees it.

from core.buffers cimport release
from core.tables cimport MIX_A
from core.types cimport u32, u64
from train.merges cimport (
    MOST_CELLS, NO_PAIR, MergeBuffers, Merging, Pair, add_symbol, cells_needed, merge_pair, start_merging, take_best,
)
from train.tally cimport Tally, clear_tally

cimport cython

from tokmap.errors import InputError


@cython.final
cdef class Merger:
    """Takes what WordCounts.spell gives. The first symbols are the ids below `first`, and each merge makes the next."""

    cdef Merging state
    cdef Tally first_pairs
    cdef int best

    def __cinit__(self, symbols, sizes, counts, u32 first):
        cdef const u32[::1] symbol_at = symbols, size_of = sizes
        cdef const u64[::1] count_of = counts
        cdef size_t words = size_of.shape[0]
        cdef u32 id
        if len(counts) != len(sizes) or sizes.sum() != len(symbols) or len(symbols) and symbols.max() >= first:
            raise ValueError("the symbols, sizes and counts do not agree")
        if cells_needed(&size_of[0], &count_of[0], words) > MOST_CELLS:
            raise InputError(f"the distinct words have more than {MOST_CELLS:,} characters in all", "texts")
        for id in range(first):
            add_symbol(&self.state, id, 1)
        self.first_pairs.seed = MIX_A
        with nogil:
            start_merging(&self.state, &self.first_pairs, &symbol_at[0], &size_of[0], &count_of[0], words)

    def __dealloc__(self):
        clear_tally(&self.first_pairs)
        release(&self.state.buffers, sizeof(MergeBuffers), 0)

    def next_pair(self):
        """The best pair that has not been offered yet, as two symbols and a count, or None."""
        self.best = take_best(&self.state)
        if self.best == NO_PAIR:
            return None
        cdef Pair* pair = <Pair*>self.state.buffers.pairs.data + self.best
        count, pair.count = pair.count, 0
        return pair.left, pair.right, count

    def merge(self, u32 id):
        """Merges the pair just offered. Ties go to the lowest ids."""
        if self.best == NO_PAIR:
            raise ValueError("no pair is on offer")
        merge_pair(&self.state, self.best, id)
        self.best = NO_PAIR
