# One step of a pipeline, as the compiler lowers normalizers, pre-tokenizers and decoders.

cdef enum StepKind:
    # Steps that rewrite a text.
    MAP_CHARS
    MAP_CLUSTERS
    NORMAL_FORM
    REPLACE
    STRIP
    PREPEND
    SPELL_BYTES
    # Steps that split one.
    SPLIT_GRAMMAR
    SPLIT_PATTERN
    SPLIT_LENGTH
    SPLIT_SCRIPTS
    # Decoder steps on each token; REPLACE is one too.
    TRIM
    SPACE_OUT
    UNSPELL_BYTES
    REPAIR
    # Decoder steps on the list of tokens.
    DROP_REPEATS
    DROP_EMPTY
    JOIN_BYTES
    JOIN

cdef enum Behavior:
    REMOVED
    ISOLATED
    MERGED_WITH_PREVIOUS
    MERGED_WITH_NEXT
    CONTIGUOUS

cdef enum Place:
    EVERYWHERE
    FIRST
    NOT_FIRST
    LAST
    NOT_LAST


cdef struct Step:
    StepKind kind
    # Which tokens a decoder step changes; for PREPEND, FIRST is only at the start of the input.
    Place place
    # REPLACE and PREPEND: what they write. TRIM and SPACE_OUT: what they remove.
    Text content
    # PREPEND leaves a text alone that starts with one of these.
    Strings unless
    Pattern pattern
    Behavior behavior
    bint invert
    # STRIP: which sides. TRIM: how many characters on each. SPLIT_LENGTH: `left` is the length.
    size_t left
    size_t right
    Filter filter
    # Maps a character or cluster to its index in `replacements`.
    Trie replaced
    Strings replacements
    # NORMAL_FORM: maps two characters to their composite; empty for NFD and NFKD.
    Trie composites
    Rules rules
    # SPLIT_GRAMMAR: when not NULL, a word starts only between two bytes whose bit is set here.
    const u64* cuts


cdef struct StepBuffers:
    TextBuffer text
    ScanBuffers scan
    WordBuffers words


# ByteLevel's printable stand-in for each byte, and the way back (-1 for other characters).
cdef u16 BYTE_CHARS[256]
cdef int CHAR_BYTES[0x144]


cdef void fill_byte_alphabet() noexcept nogil:
    cdef int byte, spare = 0x100
    memset(CHAR_BYTES, 0xFF, sizeof(CHAR_BYTES))
    for byte in range(256):
        if 0x21 <= byte <= 0x7E or byte >= 0xA1 and byte != 0xAD:
            BYTE_CHARS[byte] = byte
        else:
            BYTE_CHARS[byte] = spare
            spare += 1
        CHAR_BYTES[BYTE_CHARS[byte]] = byte


fill_byte_alphabet()
