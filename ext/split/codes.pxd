# The names and numbers of splitting that the compiler shares, exported as those of core/codes.pxd are.

cpdef enum SplitKind:
    # A pre-tokenizer that changes its text and does not split it.
    REWRITE
    SPLIT_GRAMMAR
    SPLIT_AUTOMATON
    SPLIT_PATTERN
    SPLIT_LENGTH
    SPLIT_SCRIPTS
    SPLIT_SLICES

cpdef enum Behavior:
    REMOVED
    ISOLATED
    MERGED_WITH_PREVIOUS
    MERGED_WITH_NEXT
    CONTIGUOUS

cpdef enum Grammar:
    GPT2
    CL100K
    O200K
    DEEPSEEK
    RUNS

cpdef enum:
    # The bits of a grammar's class. A combining mark is LETTER | OTHER where
    # it can be either.
    LETTER = 1
    DIGIT = 2
    WHITE = 4
    OTHER = 8
    # An upper-case letter, a newline, an apostrophe. DeepSeek: an ASCII letter or symbol, a newline.
    KIND_A = 16
    # A lower-case letter, U+0020, a slash. DeepSeek: U+0020, and alone, a character of no class.
    KIND_B = 32
    HAN = 64
    CONTINUES = 128

cpdef enum:
    # The same bits in RUNS.
    FIRST_KIND = 1
    SECOND_KIND = 2
    OPENS = 4
    CLOSES = 8
    DROPPED = 16
    # Where words are cut into parts: a letter, and a capital or a digit.
    PART_LETTER = 32
    PART_TALL = 64

cpdef enum:
    # No longer word is cut into parts, which bounds how far rounding can move a score.
    LONGEST_IN_PARTS = 1 << 15

cpdef enum:
    # What an automaton finds just before a byte, in this order, and whether the byte is part of a match.
    MATCH_ENDS = 1
    EMPTY_MATCH = 2
    MATCH_STARTS = 4
    IN_MATCH = 8

cpdef enum:
    # The classes of a CHAR_RUN pattern such as \s{2,}|[\n\r\t].
    IN_RUN = 1
    ALONE = 2
