# Word starts from character classes, 64 bytes a step.
#
# Every byte carries its character's class, and each class bit becomes one mask per block. "The character
# before" is then a shift, and "to the end of the run" is an addition:
#
#     text     a b   c d .
#     letter   1 1 0 1 1 0
#     starts   1 0 1 0 0 1     letter & ~after(letter) & ~after(blank), and so on
#
# The few rules that count or look far ahead mark their places in `doubts`; doubts.pxd settles those.

from core.buffers cimport Buffer
from core.text cimport Text
from core.types cimport u64
from split.classes cimport Classes
from split.codes cimport DEEPSEEK, GPT2, O200K, RUNS, Grammar
from split.cuts cimport Cuts, after
from split.doubts cimport join_last_space, settle_doubts, settle_han_numerals
from split.masks cimport Block, RunBlock, Window, before, just_before, onward, open_window, solid

cdef extern from *:
    # A return type, for a function that must be compiled anew for each call's constant flags.
    ctypedef void inlined "__attribute__((always_inline)) void"


cdef struct Rules:
    Grammar grammar
    Classes classes
    # Digits to a word, 1 or 3; 0 takes the whole run.
    size_t digit_group
    # tiktoken's spelling keeps the whitespace that ends a text in one word.
    bint whole_last_space
    # All ones, or 0 where punctuation leaves the newlines after it to the rules for whitespace.
    u64 taken_newlines
    # O200K: runs of Han are words of their own.
    bint han_apart
    # To llama.cpp, the long s is no case of s.
    bint ascii_contractions
    # RUNS: some characters belong to no word.
    bint drops


cdef inline void gpt2_starts(Window* window, const u64* edges) noexcept nogil:
    cdef size_t index
    cdef const Block* block
    cdef const Block* last
    cdef u64 starts, edge, next_edge
    for index in range(window.count):
        block = window.blocks + index
        last = block - 1
        edge = edges[index] if edges != NULL else 0
        next_edge = edges[index + 1] if edges != NULL else 0
        starts = block.letter & ~after(block.letter, last.letter)
        starts |= block.digit & ~after(block.digit, last.digit)
        starts |= block.other & ~after(block.other, last.other)
        starts &= ~after(block.white & block.b, last.white & last.b)
        starts |= block.white & ~after(block.white, last.white)
        starts |= block.white & just_before(solid(block) & ~edge, solid(block + 1) & ~next_edge, block) | edge
        window.starts[index] = starts
        window.doubts[index] = starts & block.other & block.a


cdef struct Spacing:
    # What the whitespace rules carry from one block to the next.
    u64 white
    u64 indent


cdef inline u64 space_starts(
    const Block* block, u64 taken, u64 words, u64 next_words, bint ascii, Spacing* last, u64* doubts
) noexcept nogil:
    r"""\s*[\r\n]+|\s+(?!\S)|\s+ on the whitespace that punctuation has not `taken`."""
    cdef u64 white = block.white & ~taken, blank = block.white & ~block.a
    cdef u64 indent_starts = blank & after(white & block.a, last.white & (block - 1).a)
    cdef u64 indent = onward(indent_starts, blank, last.indent)
    cdef u64 starts = white & ~after(white, last.white) | indent_starts
    doubts[0] |= white & block.a & after(indent, last.indent)
    last[0] = Spacing(white, indent)
    return starts | blank & (before(words, next_words, 1) if ascii else just_before(words, next_words, block))


cdef inline u64 digit_starts(const Block* block, size_t group, u64* doubts) noexcept nogil:
    if group == 1:
        return block.digit & ~block.continues
    cdef u64 digit = block.digit, following = block[1].digit
    cdef u64 starts = digit & ~after(digit, (block - 1).digit)
    if group:
        doubts[0] |= starts & before(digit, following, 1) & before(digit, following, 2) & before(digit, following, 3)
    return starts


cdef struct Prefixed:
    # The last block's results.
    u64 symbols
    u64 swallowing
    u64 tail
    u64 letters
    u64 prefixes
    u64 lowered
    u64 han
    Spacing spacing


cdef inline inlined prefixed_block(
    const Rules* rules, Window* window, size_t index, Prefixed* past, bint cased, bint han_apart, bint ascii
) noexcept nogil:
    """`ascii` leaves out the rules that need a longer character in this block or beside it."""
    cdef const Block* block = window.blocks + index
    cdef const Block* last = block - 1
    cdef u64 inner = 0 if ascii else block.continues
    cdef u64 after_space = after(block.white & block.b, last.white & last.b)
    cdef u64 marks = block.letter & block.other if cased and not ascii else 0
    cdef u64 radicals = block.han & block.other if han_apart and not ascii else 0
    cdef u64 trailing = block.white & block.a & rules.taken_newlines | (block.other & block.b if cased else 0)
    cdef u64 punctuation = past.symbols | past.swallowing
    cdef u64 symbols, tail, guess, swallowing = 0, caught = 0

    # Punctuation takes the newlines and slashes after it, swallows marks unless it is a word's one-character
    # prefix, and catches the Han symbols that it runs into. Each rule feeds the others, but only left to right,
    # so repeating settles them all.
    while True:
        guess = swallowing & marks | caught
        symbols = block.other & ~marks & ~radicals | caught
        tail = onward(after(symbols | guess, punctuation) & block.white, trailing, past.tail)
        symbols &= ~tail
        if ascii or not cased:
            break
        swallowing = symbols & ~inner & (after(symbols, past.symbols) | after_space)
        swallowing = onward(swallowing, symbols | marks, past.swallowing)
        caught = onward(after(symbols | swallowing, punctuation) | after_space, radicals, 0)
        if swallowing & marks | caught == guess:
            break

    cdef u64 letters = block.letter & ~swallowing
    cdef u64 lone = symbols & ~inner & ~after(symbols | swallowing, punctuation) & ~after_space
    cdef u64 prefixes = lone if ascii else lone | onward(lone << 1, inner, past.prefixes)
    cdef u64 han = block.han & ~caught if han_apart and not ascii else 0
    cdef u64 joined = after(
        letters | prefixes | block.white & ~block.a, past.letters | past.prefixes | last.white & ~last.a
    )
    cdef u64 starts = letters & ~joined | lone | han & ~after(han, past.han)

    cdef u64 doubts = lone & block.a, upper = letters & block.a, lowered = 0
    if cased:
        lowered = letters & block.b
        doubts = symbols & block.a & after(letters, past.letters)
        if not ascii:
            lowered = onward(lowered, letters & ~upper, past.lowered)
            doubts |= upper & after(letters & ~upper & ~lowered, past.letters & ~last.a & ~past.lowered)
        starts |= upper & after(lowered, past.lowered)
    starts |= digit_starts(block, rules.digit_group, &doubts)
    starts |= space_starts(block, tail, solid(block), solid(block + 1), ascii, &past.spacing, &doubts)
    window.starts[index], window.doubts[index] = starts, doubts
    past[0] = Prefixed(symbols, swallowing, tail, letters, prefixes, lowered, han, past.spacing)


cdef inline inlined prefixed_starts(Rules rules, Window window, bint cased, bint han_apart) noexcept nogil:
    """cl100k, and with the rules for case, marks and slashes, o200k and Tekken; with those for Han, Kimi."""
    cdef Prefixed past = Prefixed(0, 0, 0, 0, 0, 0, 0, Spacing(0, 0))
    cdef const Block* block
    cdef size_t index
    for index in range(window.count):
        block = window.blocks + index
        if (block - 1).continues | block.continues | block[1].continues:
            prefixed_block(&rules, &window, index, &past, cased, han_apart, False)
        else:
            prefixed_block(&rules, &window, index, &past, cased, han_apart, True)


cdef inline u64 unclassed(const Block* block) noexcept nogil:
    return block.b & ~block.white


cdef inline u64 deepseek_words(const Block* block) noexcept nogil:
    """What whitespace can see after it: digits and Han were split off before."""
    return (block.letter | block.other | unclassed(block)) & ~block.han


cdef inline u64 han_edges(const Block* block) noexcept nogil:
    return block.han ^ after(block.han, (block - 1).han)


cdef inline void deepseek_starts(const Rules* rules, Window* window) noexcept nogil:
    """DeepSeek's three splits at once. No rule of the third looks across an edge of the first two."""
    cdef size_t index
    cdef const Block* block
    cdef const Block* last
    cdef Spacing spacing = Spacing(0, 0)
    cdef u64 starts, doubts, edges, joined, tail = 0, signs = 0, name = 0, last_signs, last_name
    for index in range(window.count):
        block = window.blocks + index
        last = block - 1
        last_signs, last_name = signs, name
        edges = han_edges(block)

        starts = block.other & ~after(block.other | block.white & block.b, last.other | last.white & last.b)
        starts |= block.other & edges
        # An ASCII symbol takes the ASCII letters after it, and no others.
        signs = starts & block.a
        name = onward(after(signs, last_signs), block.letter & block.a, last_name)
        joined = after(
            block.letter & ~name | block.white & ~block.a | unclassed(block),
            last.letter & ~last_name | last.white & ~last.a | unclassed(last),
        )
        starts |= block.letter & ~joined & ~name

        starts |= unclassed(block) & ~after(unclassed(block), unclassed(last))
        if unclassed(block):
            starts |= unclassed(block) & just_before(
                block.letter & ~edges, block[1].letter & ~han_edges(block + 1), block
            )
        tail = onward(after(block.other, last.other) & ~edges, block.white & block.a, tail)
        doubts = 0
        starts |= digit_starts(block, rules.digit_group, &doubts) | edges
        starts |= space_starts(block, tail, deepseek_words(block), deepseek_words(block + 1), False, &spacing, &doubts)
        window.starts[index] = starts
        window.doubts[index] = doubts


cdef inline void run_starts(Window* window) noexcept nogil:
    """Runs of a kind, and characters that open or close a word or are dropped. Those go in `doubts`."""
    cdef size_t index
    cdef const RunBlock* block
    cdef const RunBlock* last
    cdef u64 starts
    for index in range(window.count):
        block = <RunBlock*>window.blocks + index
        last = block - 1
        starts = block.opens | after(block.closes, last.closes)
        starts |= block.first_kind & ~after(block.first_kind, last.first_kind)
        starts |= block.second_kind & ~after(block.second_kind, last.second_kind)
        window.starts[index] = starts & ~block.continues | block.dropped ^ after(block.dropped, last.dropped)
        window.doubts[index] = block.dropped


cdef inline int cut_by_grammar(
    const Rules* rules, Text text, const u64* edges, Buffer* memory, Cuts* cuts
) except -1 nogil:
    """Cuts a text that is not empty. Only GPT2 heeds the `edges` of earlier splits, and RUNS has no need to."""
    cdef Window window
    open_window(&rules.classes, text, memory, &window)
    window.edges, window.ascii_contractions = edges, rules.ascii_contractions
    cuts[0] = Cuts(window.starts, window.doubts, rules.drops)
    if rules.grammar == RUNS:
        run_starts(&window)
        return 0
    if rules.grammar == GPT2 and edges == NULL:
        gpt2_starts(&window, NULL)
    elif rules.grammar == GPT2:
        gpt2_starts(&window, edges)
    elif rules.grammar == DEEPSEEK:
        deepseek_starts(rules, &window)
    elif rules.han_apart:
        settle_han_numerals(&window, rules.digit_group)
        prefixed_starts(rules[0], window, True, True)
    elif rules.grammar == O200K:
        prefixed_starts(rules[0], window, True, False)
    else:
        prefixed_starts(rules[0], window, False, False)
    settle_doubts(&window, rules.grammar, rules.digit_group)
    if rules.whole_last_space:
        join_last_space(&window)
    return 0
