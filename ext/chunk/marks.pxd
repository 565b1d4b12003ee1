# What a text says about cutting it. runtime/jobs/chunks.py and markdown.py fill the tables that hold these values.

# The kinds of character, as bits.
cpdef enum:
    MARK_SPACE = 1
    MARK_NEW_LINE = 2
    MARK_NEW_PAGE = 4
    # Ends a sentence, or a part of one. A character that has both bits may or may not end a sentence.
    MARK_STOP = 8
    MARK_PAUSE = 16
    # A full stop, which also stands in numbers and abbreviations.
    MARK_DOT = 32
    # A quote or a bracket, which stays with the sentence that it closes.
    MARK_CLOSER = 64
    # A quote that closes in some languages and opens in others.
    MARK_OPENER = 128

# How good a place is for a cut, from the worst to the best.
cpdef enum:
    CUT_NONE
    CUT_GRAPHEME
    CUT_WORD
    # After a full stop that may be an abbreviation's.
    CUT_DOUBTFUL_SENTENCE
    # A line break inside a sentence, a code block or a table.
    CUT_INNER_LINE
    # An empty line inside a code block.
    CUT_INNER_PARAGRAPH
    CUT_AFTER_HEADING
    CUT_SENTENCE
    CUT_LINE
    # Between Markdown's blocks, each list or quotation around them takes one level off, down to CUT_LINE.
    CUT_PARAGRAPH = 11
    # Before a heading of the sixth rank. Each higher rank adds one.
    CUT_SECTION = 12
    CUT_TOP_SECTION = 17

# A Markdown text's outline has a byte for each character: the level of a cut before it if it starts a block, and
# a bit if sentences mean nothing there, as in a heading, a code block or a table.
cpdef enum:
    OUTLINE_LEVEL = 31
    OUTLINE_VERBATIM = 32
