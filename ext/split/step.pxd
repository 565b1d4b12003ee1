# One pre-tokenizer.

from core.scan cimport ScanBuffers
from core.tables cimport CharTable
from core.types cimport u64
from core.words cimport WordBuffers
from normalize.step cimport Step, StepBuffers
from split.codes cimport Behavior, SplitKind
from split.grammars cimport Rules
from split.matches cimport Pattern


cdef struct Split:
    SplitKind kind
    # How many of the next steps cut this one's windows further, instead of taking its words one by one.
    size_t followers
    Step rewrite
    Rules rules
    # SPLIT_GRAMMAR: when not NULL, a word starts only between two bytes whose bit is set here.
    const u64* cuts
    # RUNS: when not NULL, a word may be cut into parts between two bytes whose bit is set here.
    const u64* part_cuts
    Pattern pattern
    Behavior behavior
    bint invert
    # The most characters in a word, and for SPLIT_SLICES in a run of one class.
    size_t length
    size_t longest_run
    CharTable classes


cdef struct SplitBuffers:
    # Only buffers, so that `release` can free them.
    StepBuffers rewrite
    ScanBuffers scan
    WordBuffers words
