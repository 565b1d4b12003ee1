# What a character says about cutting a text near it. runtime/jobs/chunks.py lists the characters.

cpdef enum:
    MARK_SPACE = 1
    MARK_NEW_LINE = 2
    MARK_NEW_PAGE = 4
    # Ends a sentence, or a part of one.
    MARK_STOP = 8
    MARK_PAUSE = 16
    # Does so with no space after it.
    MARK_TIGHT = 32
    # A quote or a bracket, which stays with the sentence that it closes.
    MARK_CLOSER = 64
