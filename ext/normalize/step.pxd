# One step that rewrites text, as the compiler lowers normalizers, decoders and some pre-tokenizers.

from core.buffers cimport Buffer
from core.codes cimport Place, StepKind
from core.scan cimport Filter, ScanBuffers
from core.tables cimport CharTable, Strings, Trie
from core.text cimport Text
from core.writer cimport TextBuffer
from split.matches cimport Pattern


cdef struct Step:
    StepKind kind
    # Which tokens a decoder step changes; for PREPEND, FIRST is only at the start of the input.
    Place place
    # REPLACE and PREPEND: what they write. TRIM and SPACE_OUT: what they remove.
    Text content
    # PREPEND leaves a text alone that starts with one of these.
    Strings unless
    Pattern pattern
    # STRIP: which sides. TRIM: how many characters on each.
    size_t left
    size_t right
    # MAP_CHARS: how many of the next steps it does the work of, in one pass.
    size_t covers
    Filter filter
    # Maps a character or cluster to its index in `replacements`.
    Trie replaced
    Strings replacements
    # NORMAL_FORM: maps two characters to their composite; empty for NFD and NFKD.
    Trie composites
    # MAP_CLUSTERS: each character's grapheme break class.
    CharTable breaks


cdef struct StepBuffers:
    TextBuffer text
    Buffer moved
    ScanBuffers scan
