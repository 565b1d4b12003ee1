# The names and numbers that the compiler and the kernels agree on. The module exports them, and a plan names a
# member of an enum in any case, with or without its underscores.

cpdef enum:
    # Kernels read and write whole vectors, so every buffer has this many spare bytes after its end.
    SLACK = 192
    ID_BITS = 21
    NO_ID = (1 << 21) - 1
    # Above an id in a word table: the model encodes this text as this one token.
    WORD_PROVEN = 1 << 21
    RANK_BITS = 22
    NO_RANK = (1 << 22) - 1
    # Pre-tokenizers call one another, so their number bounds the depth of the stack.
    MAX_STEPS = 256

cpdef enum ModelKind:
    BPE
    UNIGRAM
    WORDPIECE
    WORDLEVEL

cpdef enum StepKind:
    # Steps that rewrite a text.
    MAP_CHARS
    MAP_CLUSTERS
    MAP_PREFIXES
    NORMAL_FORM
    REPLACE
    STRIP
    PREPEND
    SPELL_BYTES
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

cpdef enum Place:
    EVERYWHERE
    FIRST
    NOT_FIRST
    LAST
    NOT_LAST

cpdef enum:
    # An added token's value in its trie: its id, then these flags.
    ADDED_SPECIAL = 1 << 24
    ADDED_SINGLE_WORD = 1 << 25
    ADDED_LSTRIP = 1 << 26
    ADDED_RSTRIP = 1 << 27
    ADDED_CONTESTED = 1 << 28
    # The classes that the flags ask about.
    WORD_CHAR = 1
    SPACE_CHAR = 2

cpdef enum:
    # The classes of MAP_CHARS.
    DELETE_CHAR = 1
    SPACE_AROUND_CHAR = 2
    REPLACE_CHAR = 3
    # Leaves the whole text to the steps that this one covers.
    UNCOVERED_CHAR = 4

cpdef enum:
    # A class of NORMAL_FORM is the rank of the combining class, and whether the form may change the character.
    COMBINING = 63
    UNSTABLE = 64

cpdef enum:
    # The decoder's flags for each id.
    TOKEN_SPECIAL = 1
    TOKEN_MISSING = 2
