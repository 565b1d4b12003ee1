# The rules of the grammars that count or look far ahead, one place at a time.

from core.tables cimport has_bit
from core.types cimport u8, u64
from simd.simd cimport lowest_bit, simd
from split.codes cimport CONTINUES, DIGIT, GPT2, HAN, KIND_A, KIND_B, LETTER, O200K, WHITE, Grammar
from split.masks cimport Window, clear_start, set_start


cdef inline size_t contraction_end(Window* window, size_t at, bint any_case) noexcept nogil:
    """Where the 's, 't, 're, 've, 'm, 'll or 'd at an apostrophe ends; 0 if there is none."""
    cdef u8 case = 0x20 if any_case else 0
    cdef u8 first = window.text[at + 1], second = window.text[at + 2]
    cdef size_t end
    if any_case and first == 0xC5 and second == 0xBF and not window.ascii_contractions:  # U+017F, the long s
        end = at + 3
    elif first | case in b"stmd":
        end = at + 2
    elif first | case in b"rv" and second | case == c"e" or first | case == c"l" and second | case == c"l":
        end = at + 3
    else:
        return 0
    if end > window.size or window.edges != NULL and (has_bit(window.edges, at + 1) or has_bit(window.edges, end - 1)):
        return 0
    return end


cdef inline void settle_capitals(Window* window, size_t at) noexcept nogil:
    """Capitals after a caseless letter stay with it only if other letters follow them."""
    cdef size_t end = at
    while window.classes[end] & ~CONTINUES == LETTER | KIND_A:
        end += 1
    if window.classes[end] & LETTER:
        clear_start(window, at)
    else:
        set_start(window, at)


cdef inline void attach_contraction(Window* window, size_t at, size_t end) noexcept nogil:
    """o200k: the contraction ends its word, so the lower-case run that the masks saw ends too."""
    for at in range(at, end):
        clear_start(window, at)
    set_start(window, end)
    at = end
    while window.classes[at] & (LETTER | KIND_A | KIND_B) == LETTER:
        at += 1
    if at > end and window.classes[at] & ~CONTINUES == LETTER | KIND_A:
        settle_capitals(window, at)


cdef inline void group_digits(Window* window, size_t at, size_t group) noexcept nogil:
    cdef size_t count = 0
    while window.classes[at] & DIGIT:
        if not window.classes[at] & CONTINUES:
            if count == group:
                set_start(window, at)
                count = 0
            count += 1
        at += 1


cdef inline size_t settle_digit_run(Window* window, size_t at, size_t group) noexcept nogil:
    """Gives each Han numeral in a run of digits one class, and returns the run's end."""
    cdef size_t count = 0
    cdef u8 lost = 0
    while at > 0 and window.classes[at - 1] & DIGIT:
        at -= 1
    while window.classes[at] & DIGIT:
        if not window.classes[at] & CONTINUES:
            lost = DIGIT if window.classes[at] & HAN and count == 0 else HAN
            count = 0 if lost == DIGIT or count + 1 == group else count + 1
        window.classes[at] &= ~lost
        at += 1
    return at


cdef inline void settle_han_numerals(Window* window, size_t group) noexcept nogil:
    """A numeral such as U+3007 is a digit in a group that another has begun, and otherwise Han."""
    cdef size_t index, at, done = 0
    cdef u64 numerals
    for index in range(window.count):
        numerals = window.blocks[index].han & window.blocks[index].digit
        while numerals:
            at = index * 64 + lowest_bit(numerals)
            numerals &= numerals - 1
            if at >= done:
                done = settle_digit_run(window, at, group)
    if done:
        simd.bit_planes(window.classes, window.count, <u64*>window.blocks)


cdef inline void settle_doubts(Window* window, Grammar grammar, size_t digit_group) noexcept nogil:
    cdef size_t index, at, end, attached_until = 0
    cdef u64 doubts
    cdef u8 kind
    for index in range(window.count):
        doubts = window.doubts[index]
        while doubts:
            at = index * 64 + lowest_bit(doubts)
            doubts &= doubts - 1
            kind = window.classes[at]
            if kind & DIGIT:
                group_digits(window, at, digit_group)
            elif kind & WHITE:
                # Another newline follows, so these blanks were no indent.
                while at > 0 and window.classes[at - 1] & (WHITE | KIND_A) == WHITE:
                    at -= 1
                clear_start(window, at)
            elif kind & LETTER:
                settle_capitals(window, at)
            else:
                end = contraction_end(window, at, grammar != GPT2)
                if end and grammar != O200K:
                    clear_start(window, at + 1)
                    set_start(window, end)
                elif end and at != attached_until:
                    attach_contraction(window, at, end)
                    attached_until = end


cdef inline void join_last_space(Window* window) noexcept nogil:
    cdef size_t at = window.size, later = 0
    while at > 0 and window.classes[at - 1] & WHITE:
        at -= 1
        if window.starts[at >> 6] >> (at & 63) & 1:
            if later:
                clear_start(window, later)
            later = at
